#pragma once

#include <sluice/array.h>

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sluice::detail {
struct ModuleAccess;
}  // namespace sluice::detail

namespace sluice::nn {

struct ParameterOptions {
  /// Sets whether weight decay applies to the parameter.
  bool decay = true;
  /// Sets whether optimisers may ever change the parameter. To stop them temporarily, freeze it.
  bool trainable = true;
  /// Gives the parameter a row-sparse gradient, which has only the rows that `embedding`, `take` or `x(ids)`
  /// looked up along its first axis. Optimisers then update those rows lazily, and neither decay nor move the
  /// others, so a step's cost does not depend on the number of rows. Any other use of the parameter counts as
  /// a lookup of every row. A hook on the parameter gets a dense gradient, at a dense one's cost, and only
  /// the looked-up rows of its result are used. In a graph that is traced once, all the micro-batches of a
  /// step must be in that graph.
  bool sparse = false;
};

/// Holds a parameter with its name and options.
struct Parameter {
  /// The name is the path from the queried module, such as "stage1.conv.weight".
  std::string name;
  Array value;
  ParameterOptions options{};
};

/// Holds state that is not learned, such as batch norm's running statistics.
struct Buffer {
  std::string name;
  Array value;
};

/// A module is a function with named parameters and children, for both eager and compiled code. A module that
/// maps one array to one array overrides `forward`; any other writes its own `operator()` around a `Call`.
///
/// Several threads may call one at once, while none trains it or changes it. A method that looks a name up
/// throws if it is unknown, with the nearest known ones.
///
///     struct Residual : nn::Module {
///       nn::Linear& inner = add("inner", nn::Linear(64, 64));
///       Array forward(const Array& x) override { return x + relu(inner(x)); }
///     };
class Module {
 public:
  Module();
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;
  virtual ~Module();

  /// Calls `forward`, on the module's device.
  Array operator()(const Array& x, Where where = Where::current());

  /// Returns the module's own parameters, then its children's, in the order in which they were added.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  /// Returns the parameter with this dotted name, or all parameters of the module with this name, under their
  /// full names. An empty name selects every parameter.
  [[nodiscard]] std::vector<Parameter> parameters(const std::string& name,
                                                  Where where = Where::current()) const;
  /// Returns the module's own buffers, then its children's.
  [[nodiscard]] std::vector<Buffer> buffers() const;
  /// Returns the module with this dotted name, at any depth.
  [[nodiscard]] Module& child(const std::string& name, Where where = Where::current());

  /// Freezes `parameters(name)`, or all if the name is empty; see `nn::freeze`. Buffers go on changing
  /// until `eval`.
  void freeze(const std::string& name = {}, Where where = Where::current());
  /// Lets `parameters(name)` be trained again, or all if the name is empty.
  void unfreeze(const std::string& name = {}, Where where = Where::current());

  /// Converts the floating-point parameters and buffers of this module and all below it to float32 or
  /// float64, like PyTorch's `model.double()`. Their handles, ties, hooks and frozen state stay, but a view
  /// or a detached alias that was made earlier must be made again, and so must an optimiser. Throws inside a
  /// compiled function.
  void to(DType dtype, Where where = Where::current());

  /// Sets the mode of this module and all below it. A module starts in training mode. Throws inside a
  /// function that is traced once.
  void train(bool on = true);
  /// Sets evaluation mode, as `train(false)` does.
  void eval() { train(false); }
  /// Returns whether the module is in training mode.
  [[nodiscard]] bool training() const;

 protected:
  /// Marks a scope as a call of the module: errors can name the `caller`, and what is computed belongs to the
  /// graph of `x` and runs on the module's device.
  ///
  ///     Array operator()(const Array& x, const Array& mask, Where where = Where::current()) {
  ///       const Call call(*this, x, where);
  ///       return call.output(inner(call.input()) * mask);
  ///     }
  class Call {
   public:
    Call(const Module& module, const Array& x, Where where);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    /// Returns `x` on the module's device.
    [[nodiscard]] const Array& input() const { return input_; }
    /// Returns `value`, and shows it to a `Probe` or a `summary` as the module's output.
    [[nodiscard]] Array output(Array value) const;

   private:
    struct Scopes;
    const Module& module_;
    Where caller_before_;
    std::unique_ptr<Scopes> scopes_;
    Array input_;
  };

  /// Computes the output for one input. The default throws an error saying that the module does not take one
  /// array.
  virtual Array forward(const Array& x);

  /// These methods throw unless the name is new in this module, not empty, and without a dot. The first two
  /// store and return a copy of the array. However, an array that is already a parameter is tied: it is one
  /// parameter under two names.
  Array add_parameter(const std::string& name, const Array& initial, const ParameterOptions& options = {},
                      Where where = Where::current());
  Array add_buffer(const std::string& name, const Array& value, Where where = Where::current());
  /// Takes ownership of a child. The reference lasts as long as this module, even if the module is moved.
  template <std::derived_from<Module> Child>
  Child& add(const std::string& name, Child child, Where where = Where::current()) {
    return static_cast<Child&>(add(name, std::make_unique<Child>(std::move(child)), where));
  }
  Module& add(const std::string& name, std::unique_ptr<Module> child, Where where = Where::current());

  /// Returns the line that called this module, in `forward` or a `Call`. Pass it on so that errors name it.
  static Where caller();

 private:
  friend struct detail::ModuleAccess;
  struct State;
  std::unique_ptr<State> state_;
};

/// Applies modules in order. A layer that is given no name is named by its position: "0", "1" and so on. An
/// error starts with the name of the layer that threw it.
class Sequential : public Module {
 public:
  Sequential() = default;
  template <std::derived_from<Module>... Layers>
    requires(sizeof...(Layers) > 0)
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  /// These methods take ownership of a layer as `add` does, and put it last.
  template <std::derived_from<Module> Layer>
  Layer& append(Layer layer, Where where = Where::current()) {
    return append(std::to_string(layers_.size()), std::move(layer), where);
  }
  template <std::derived_from<Module> Layer>
  Layer& append(const std::string& name, Layer layer, Where where = Where::current()) {
    Layer& added = add(name, std::move(layer), where);
    layers_.push_back({.name = name, .module = &added});
    return added;
  }

 protected:
  Array forward(const Array& x) override;

 private:
  struct NamedLayer {
    std::string name;
    Module* module;
  };
  std::vector<NamedLayer> layers_;
};

}  // namespace sluice::nn
