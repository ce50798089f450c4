// Declares inference with a trained model, from any number of threads. See docs/inference.md.
#pragma once

#include <sluice/graph.h>
#include <sluice/nn/module.h>

#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sluice {

namespace detail {

/// Calls the model, and passes it the user's source location if it accepts one.
template <typename Model>
std::vector<Array> call_at(Model& model, const std::vector<Array>& inputs, [[maybe_unused]] Where where) {
  if constexpr (std::invocable<Model&, const std::vector<Array>&, Where>) {
    return model(inputs, where);
  } else {
    return model(inputs);
  }
}

}  // namespace detail

struct PredictorOptions {
  /// With float16 or bfloat16, the model runs as under a `MixedPrecision`. That pays on a GPU. The scopes of
  /// the calling thread have no effect.
  DType precision = DType::float32;
};

struct QuantizeOptions {
  /// Clips an activation's rare large values to get a finer quantization step, but keeps at least half of its
  /// range. Otherwise the range covers every value seen in the calibration batches.
  bool clip_outliers = true;
  /// Layers stay in float32 until no output differs from the float32 model's by more than this, on the first
  /// few batches. It is the root mean square of the difference over that of the output, where each row of at
  /// least 8 values has its mean taken off. For integers it is the share that differ. Infinity quantizes
  /// every layer. The layers whose inputs have the worst outliers go first, and if none is left in int8,
  /// there is a warning.
  double max_error = 0.05;
};

/// Runs a model in evaluation mode with constant weights. Work that depends only on the weights, such as
/// folding batch norm and packing for the kernels, is done once. Copies share everything, and any number of
/// threads may call a predictor.
///
/// The weights are taken when it is made, so training the model afterwards changes nothing here. A model that
/// is not moved in must stay in place all the same, since each new shape of the inputs is traced. If its
/// layers, numbers or handles have changed by then, that is an error.
///
/// If a loaded model's shapes depend on values, each call runs the function itself, and the model's layers
/// run as planned stages. A call after its weights have changed is then an error. Other captured arrays are
/// read as they are, and `dump` and `memory_plan` describe the last stage.
///
/// A function that branches on its inputs' shapes has two more limits. An array that it first captures at a
/// later shape is taken then. And if it derives a layer's weights in a new way after they have been trained
/// further, the call throws.
class Predictor {
 public:
  /// Maps all the inputs of a model to all its outputs.
  using Function = std::function<std::vector<Array>(const std::vector<Array>&)>;

  /// Plans for inputs like the examples, whose values are not read. Every module that `function` calls is
  /// in evaluation mode meanwhile, and every array that it captures is a weight. Throws what the function
  /// does, or if it writes into an input or a weight.
  Predictor(Function function, const std::vector<Array>& examples, const PredictorOptions& options = {},
            Where where = Where::current());
  Predictor(nn::Module& module, const Array& example, const PredictorOptions& options = {},
            Where where = Where::current());
  /// Accepts a module that takes and returns several arrays, such as an `io::Model`.
  template <std::derived_from<nn::Module> Model>
    requires std::invocable<Model&, const std::vector<Array>&>
  Predictor(Model& model, const std::vector<Array>& examples, const PredictorOptions& options = {},
            Where where = Where::current())
      : Predictor([&model,
                   where](const std::vector<Array>& inputs) { return detail::call_at(model, inputs, where); },
                  examples, options, where) {}
  /// These constructors take ownership of an rvalue model, as in `Predictor(io::load_model(path), x)`. A
  /// loaded model's weights are then not kept twice, unless another handle shares them.
  template <std::derived_from<nn::Module> Model>
  Predictor(Model&& model, const Array& example, const PredictorOptions& options = {},
            Where where = Where::current())
      : Predictor(Owner::of(std::forward<Model>(model),
                            [where](Model& owned, const std::vector<Array>& inputs) {
                              return std::vector{owned(inputs[0], where)};
                            }),
                  std::vector{example}, options, where) {}
  template <std::derived_from<nn::Module> Model>
    requires std::invocable<Model&, const std::vector<Array>&>
  Predictor(Model&& model, const std::vector<Array>& examples, const PredictorOptions& options = {},
            Where where = Where::current())
      : Predictor(Owner::of(std::forward<Model>(model),
                            [where](Model& owned, const std::vector<Array>& inputs) {
                              return detail::call_at(owned, inputs, where);
                            }),
                  examples, options, where) {}

  /// Returns a CPU predictor whose convolutions and linear layers are quantized to 8-bit integers. Its inputs
  /// and outputs keep their types. The model runs once on each of the batches, which should be typical
  /// inputs, to calibrate the range of each activation; values beyond that range are clipped later. The first
  /// batch is the example. The model must outlive the predictor. Throws if there is no such layer on the CPU,
  /// or if an activation is not finite. A later call fails if a NaN or an infinity reaches a quantized layer.
  ///
  /// Weights get a scale for each filter, after batch norm is folded in. They have 7 bits on an x86 processor
  /// without VNNI, so that its 16-bit sums never saturate. Each activation gets one scale, with the least
  /// squared error over the batches, and is unsigned if it was never negative. A bias, a residual sum and a
  /// ReLU join the layer before them, and pooling and batch norm read 8 bits. Other operators stay in
  /// float32, as do transposed convolutions, matmuls of two activations, and groups of under 4 channels
  /// unless they are depthwise.
  static Predictor quantized(nn::Module& module, const std::vector<Array>& batches,
                             const QuantizeOptions& options = {}, Where where = Where::current());
  /// Each batch has all the function's inputs. For an `io::Model` with several, pass `std::ref(model)`.
  static Predictor quantized(Function function, const std::vector<std::vector<Array>>& batches,
                             const QuantizeOptions& options = {}, Where where = Where::current());
  template <std::derived_from<nn::Module> Model>
    requires std::invocable<Model&, const std::vector<Array>&>
  static Predictor quantized(std::reference_wrapper<Model> model,
                             const std::vector<std::vector<Array>>& batches,
                             const QuantizeOptions& options = {}, Where where = Where::current()) {
    return quantized(Function([model, where](const std::vector<Array>& inputs) {
                       return detail::call_at(model.get(), inputs, where);
                     }),
                     batches, options, where);
  }

  /// Queues a run and returns its outputs. Asking for a gradient through it is an error. The inputs must have
  /// the types and ranks of the examples, and are copied to their devices if they are elsewhere. The first
  /// call with a new shape plans for it, and the plan is kept. Throws inside a compiled function. Other
  /// threads run on while one plans. The engine's workers share out a single run, but a tiny model runs on
  /// the calling thread. Any sizes that the model takes will do, so a server that wants only one checks that
  /// itself.
  std::vector<Array> operator()(const std::vector<Array>& inputs, Where where = Where::current()) const;
  std::vector<Array> operator()(std::initializer_list<Array> inputs, Where where = Where::current()) const;
  /// Runs a model that has one input, and returns its first output.
  Array operator()(const Array& input, Where where = Where::current()) const;

  /// Returns the bytes that the weights occupy, in all the forms that the plans have needed. On the CPU, a
  /// 3x3 layer that suits Winograd's method uses it from 96 pixels a batch, and then also keeps filters of
  /// four times its size. An int8 weight is kept twice: plain, and in oneDNN's layout.
  [[nodiscard]] std::size_t weight_bytes() const;
  /// These describe the plan of the latest call. Each thread needs an arena while its runs are unfinished.
  [[nodiscard]] MemoryPlan memory_plan() const;
  [[nodiscard]] std::string dump(DumpFormat format = DumpFormat::text) const;

 private:
  /// Holds a function, and the model that it keeps alive.
  struct Owner {
    template <typename Model, typename Call>
    static Owner of(Model model, Call call) {
      const auto owned = std::make_shared<Model>(std::move(model));
      return {owned.get(), [=](const std::vector<Array>& inputs) { return call(*owned, inputs); }};
    }

    const nn::Module* model;
    Function function;
  };

  class State;
  Predictor(const Owner& owner, const std::vector<Array>& examples, const PredictorOptions& options,
            Where where);
  explicit Predictor(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

}  // namespace sluice
