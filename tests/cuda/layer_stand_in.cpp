// Stands in for cuDNN's recurrent layers, with the weights in its order.
#include <algorithm>

#include "ops/kernel/kernel.h"
#include "ops/recurrent/cells.h"
#include "ops/recurrent/layer_trial_cuda.h"
#include "tests/cuda/simulated_grid.h"
#include "tests/cuda/stand_ins.h"

namespace sluice::detail::cuda {
namespace {

using std::int64_t;
using Values = std::vector<float>;

template <typename T>
struct Weights {
  Weights(const RnnShape& form, T* all)
      : input(all),
        hidden(input + (form.rows() * form.inputs)),
        input_bias(hidden + (form.rows() * form.units)),
        hidden_bias(input_bias + form.rows()) {}

  T* input;
  T* hidden;
  T* input_bias;
  T* hidden_bias;
};

class PlainLayer final : public Kernel {
 public:
  template <typename LayerOp>
  PlainLayer(const LayerOp& op, const KernelRequest& /*request*/)
      : form_(op.form),
        is_forward_(std::is_same_v<LayerOp, WholeLayer>),
        plane_(form_.sequences * form_.units),
        planes_(form_.cell == Cell::lstm ? 2 : 1) {}

  void run(const KernelCall& call) const override {
    testing::enqueue(*call.stream, [this, inputs = std::vector(call.inputs.begin(), call.inputs.end()),
                                    outputs = std::vector(call.outputs.begin(), call.outputs.end())] {
      if (skips_work) return;
      const KernelCall kept{inputs, outputs};
      if (form_.cell == Cell::lstm)
        return is_forward_ ? forward<Cell::lstm>(kept) : backward<Cell::lstm>(kept);
      is_forward_ ? forward<Cell::gru>(kept) : backward<Cell::gru>(kept);
    });
  }

 private:
  /// Calls `visit` with the places of each term, and of the value and the weight that add to it.
  template <typename Visit>
  void for_each_product(int64_t width, Visit visit) const {
    for (int64_t term = 0; term < form_.sequences * form_.rows(); ++term) {
      for (int64_t k = 0; k < width; ++k) {
        visit(term, (term / form_.rows() * width) + k, (term % form_.rows() * width) + k);
      }
    }
  }

  template <typename Step>
  void for_each_unit(const Step& step) const {
    for (int64_t i = 0; i < plane_; ++i) step(i / form_.units, i % form_.units);
  }

  /// A step's notes follow the hidden values before it.
  template <Cell Kind>
  void forward(const KernelCall& call) const {
    const Weights weights(form_, call.input(1));
    const std::vector<int64_t> lengths(call.input<std::int32_t>(2),
                                       call.input<std::int32_t>(2) + form_.sequences);
    Values state(planes_ * plane_);
    for (int64_t i = 0; i < planes_; ++i) std::copy_n(call.input(3 + i), plane_, &state[i * plane_]);
    for (int64_t time = 0; time < form_.steps; ++time) {
      const float* x = call.input(0) + (time * form_.sequences * form_.inputs);
      float* before = call.output(1) + (time * (1 + kSavedBlocks) * plane_);
      Values of_input(form_.sequences * form_.rows());
      Values of_hidden(of_input.size());
      for (int64_t i = 0; i < std::ssize(of_input); ++i) of_input[i] = weights.input_bias[i % form_.rows()];
      for_each_product(form_.inputs,
                       [&](auto term, auto i, auto w) { of_input[term] += x[i] * weights.input[w]; });
      for_each_product(form_.units,
                       [&](auto term, auto i, auto w) { of_hidden[term] += state[i] * weights.hidden[w]; });
      for_each_unit(StepForward<float, Kind>{{time, form_.sequences, form_.units, lengths.data()},
                                             of_input.data(),
                                             of_hidden.data(),
                                             weights.hidden_bias,
                                             state.data(),
                                             call.output(0) + (time * plane_),
                                             before,
                                             before + plane_});
    }
    for (int64_t i = 0; i < planes_; ++i) std::copy_n(&state[i * plane_], plane_, call.output(2 + i));
  }

  template <Cell Kind>
  void backward(const KernelCall& call) const {
    const Weights weights(form_, call.input(1));
    const Weights gradients(form_, call.output(1));
    const std::vector<int64_t> lengths(form_.sequences, form_.steps);
    std::fill_n(call.output(0), form_.steps * form_.sequences * form_.inputs, 0);
    std::fill_n(call.output(1), form_.weights(), 0);
    Values state(planes_ * plane_);
    const Values nothing(plane_);
    for (int64_t i = 0; i < planes_; ++i) std::copy_n(call.input(7 + (2 * i)), plane_, &state[i * plane_]);
    for (int64_t time = form_.steps - 1; time >= 0; --time) {
      const int64_t first = time * form_.sequences * form_.inputs;
      const float* before = call.input(4) + (time * (1 + kSavedBlocks) * plane_);
      Values of_input(form_.sequences * form_.rows());
      Values of_hidden(of_input.size());
      for_each_unit(StepBackward<float, Kind>{{time, form_.sequences, form_.units, lengths.data()},
                                              call.input(5) + (time * plane_),
                                              before + plane_,
                                              nothing.data(),
                                              state.data(),
                                              of_input.data(),
                                              of_hidden.data(),
                                              of_hidden.data()});
      for_each_product(form_.inputs, [&](auto term, auto i, auto w) {
        call.output(0)[first + i] += of_input[term] * weights.input[w];
        gradients.input[w] += of_input[term] * call.input(0)[first + i];
      });
      for_each_product(form_.units, [&](auto term, auto i, auto w) {
        state[i] += of_hidden[term] * weights.hidden[w];
        gradients.hidden[w] += of_hidden[term] * before[i];
      });
      for (int64_t i = 0; i < std::ssize(of_input); ++i) {
        gradients.input_bias[i % form_.rows()] += of_input[i];
        if (planted_defect != Defect::recurrent_layer)
          gradients.hidden_bias[i % form_.rows()] += of_hidden[i];
      }
    }
    for (int64_t i = 0; i < planes_; ++i) std::copy_n(&state[i * plane_], plane_, call.output(2 + i));
  }

  RnnShape form_;
  bool is_forward_;
  int64_t plane_;
  int64_t planes_;
};

}  // namespace

bool register_layer_stand_in() {
  return register_kernel<WholeLayer, PlainLayer>(Device::Kind::gpu) &&
         register_kernel<WholeLayerBackward, PlainLayer>(Device::Kind::gpu) &&
         register_layer_library([](const RnnShape& form, Device device) {
           const int64_t notes =
               form.steps * form.sequences * form.units * (1 + kSavedBlocks) * int64_t{sizeof(float)};
           return layer_passes_trial(WholeLayer(form, notes), device) ? std::optional(notes) : std::nullopt;
         });
}

}  // namespace sluice::detail::cuda
