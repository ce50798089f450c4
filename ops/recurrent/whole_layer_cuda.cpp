// Runs recurrent layers through cuDNN's RNN API.
#include <cudnn_adv.h>

#include <array>
#include <mutex>

#include "ops/cuda/cudnn.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/stream.h"
#include "ops/kernel/kernel.h"
#include "ops/recurrent/layer_trial_cuda.h"

namespace sluice::detail::cuda {
namespace {

constexpr std::string_view kPlanning = "plan a recurrent layer";

template <typename Handle, auto Create, auto Destroy>
struct Created {
  Created() {
    Handle made = nullptr;
    check(Create(&made), kPlanning);
    owned.reset(made);
  }
  [[nodiscard]] Handle get() const { return owned.get(); }

  Owned<Handle, Destroy> owned;
};
using Tensor = Created<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;
using Steps = Created<cudnnRNNDataDescriptor_t, cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor>;

/// Layers are planned on any thread, so planning has its own cuDNN handle and does not use a stream's.
struct Planner {
  std::mutex mutex;
  CudnnHandle handle = make_cudnn_handle();
};

/// Holds cuDNN's descriptors for a layer. Running the layer only reads them.
struct Layer {
  Layer(const RnnShape& form, Device device) : cell_state(form.cell == Cell::lstm ? state.get() : nullptr) {
    auto& planner = per_device<Planner>(device.index);
    const std::scoped_lock lock(planner.mutex);
    const DeviceScope scope(device.index);
    cudnnHandle_t handle = planner.handle.get();
    describe(form, handle);
    check(cudnnGetRNNWeightSpaceSize(handle, rnn.get(), &weight_bytes), kPlanning);
    check(cudnnGetRNNTempSpaceSizes(handle, rnn.get(), CUDNN_FWD_MODE_TRAINING, x.get(), &workspace,
                                    &note_bytes),
          kPlanning);
    is_usable = packs_as_expected(form, handle);
  }

  Created<cudnnDropoutDescriptor_t, cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor> dropout;
  Created<cudnnRNNDescriptor_t, cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor> rnn;
  Steps x;
  Steps y;
  Tensor state;
  /// This descriptor is null for a GRU.
  cudnnTensorDescriptor_t cell_state;
  bool is_usable = false;
  std::size_t weight_bytes = 0;
  std::size_t workspace = 0;
  std::size_t note_bytes = 0;

 private:
  void describe(const RnnShape& form, cudnnHandle_t handle) const {
    const auto steps = static_cast<int>(form.steps);
    const auto sequences = static_cast<int>(form.sequences);
    const auto inputs = static_cast<int>(form.inputs);
    const auto units = static_cast<int>(form.units);
    check(cudnnSetDropoutDescriptor(dropout.get(), handle, 0, nullptr, 0, 0), kPlanning);
    check(cudnnSetRNNDescriptor_v8(rnn.get(), CUDNN_RNN_ALGO_STANDARD,
                                   form.cell == Cell::lstm ? CUDNN_LSTM : CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS,
                                   CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT,
                                   CUDNN_DATA_FLOAT, form.tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH, inputs,
                                   units, units, 1, dropout.get(), CUDNN_RNN_PADDED_IO_DISABLED),
          kPlanning);
    // With equal lengths, the packed layout is the row-major one.
    const std::vector<int> lengths(sequences, steps);
    for (const auto& [data, width] : {std::pair(x.get(), inputs), std::pair(y.get(), units)}) {
      check(cudnnSetRNNDataDescriptor(data, CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, steps,
                                      sequences, width, lengths.data(), nullptr),
            kPlanning);
    }
    const std::array sizes{1, sequences, units};
    const std::array strides{sequences * units, units, 1};
    check(cudnnSetTensorNdDescriptor(state.get(), CUDNN_DATA_FLOAT, 3, sizes.data(), strides.data()),
          kPlanning);
  }

  /// Checks the weights' order, which cuDNN does not promise. cuDNN only adds offsets to the dummy address.
  [[nodiscard]] bool packs_as_expected(const RnnShape& form, cudnnHandle_t handle) const {
    alignas(256) static constexpr float kBase = 0;
    const auto place = [](const void* address) {
      const std::uintptr_t bytes =
          reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(&kBase);
      return static_cast<std::int64_t>(bytes / sizeof(float));
    };
    const Tensor matrix_type;
    const Tensor bias_type;
    const std::int64_t blocks = gate_blocks(form.cell);
    std::int64_t next_matrix = 0;
    std::int64_t next_bias = form.rows() * (form.inputs + form.units);
    for (int block = 0; block < 2 * blocks; ++block) {
      void* matrix = nullptr;
      void* bias = nullptr;
      check(cudnnGetRNNWeightParams(handle, rnn.get(), 0, weight_bytes, &kBase, block, matrix_type.get(),
                                    &matrix, bias_type.get(), &bias),
            kPlanning);
      if (place(matrix) != next_matrix || place(bias) != next_bias) return false;
      next_matrix += form.units * (block < blocks ? form.inputs : form.units);
      next_bias += form.units;
    }
    return weight_bytes == static_cast<std::size_t>(form.weights()) * sizeof(float);
  }
};

/// Returns the operand at `index`, or null if it is absent, as the cell state of a GRU is.
template <typename Pointer>
Pointer if_given(std::span<const Pointer> operands, std::size_t index) {
  return index < operands.size() ? operands[index] : nullptr;
}

class ForwardKernel final : public Kernel {
 public:
  ForwardKernel(const WholeLayer& op, const KernelRequest& request) : layer_(op.form, request.device) {
    if (request.numerics.deterministic ||
        (op.form.tf32 && request.numerics.tf32 != Tf32::convolutions_and_products))
      throw Error("this layer was recorded for cuDNN; call set_numerics before building the graph");
    needs_.workspace = layer_.workspace;
  }

  void run(const KernelCall& call) const override {
    check(cudnnRNNForward(cudnn_handle(*call.stream), layer_.rnn.get(), CUDNN_FWD_MODE_TRAINING,
                          call.input<std::int32_t>(2), layer_.x.get(), call.inputs[0], layer_.y.get(),
                          call.outputs[0], layer_.state.get(), call.inputs[3], call.outputs[2],
                          layer_.cell_state, if_given(call.inputs, 4), if_given(call.outputs, 3),
                          layer_.weight_bytes, call.inputs[1], layer_.workspace, call.workspace,
                          layer_.note_bytes, call.outputs[1]),
          "run a recurrent layer");
  }

 private:
  Layer layer_;
};

class LayerBackwardKernel final : public Kernel {
 public:
  LayerBackwardKernel(const WholeLayerBackward& op, const KernelRequest& request)
      : layer_(op.form, request.device),
        scratch_(needs_.workspace, layer_.workspace),
        notes_(needs_.workspace, layer_.note_bytes) {}

  void run(const KernelCall& call) const override {
    constexpr std::string_view kAction = "differentiate a recurrent layer";
    cudnnHandle_t handle = cudnn_handle(*call.stream);
    const auto* lengths = call.input<std::int32_t>(2);
    // The reserve space is copied, because cuDNN overwrites it and a second backward pass would need it.
    void* notes = notes_.in(call.workspace);
    check(cudaMemcpyAsync(notes, call.inputs[4], layer_.note_bytes, cudaMemcpyDeviceToDevice,
                          native(*call.stream)),
          kAction);
    check(cudnnRNNBackwardData_v8(handle, layer_.rnn.get(), lengths, layer_.y.get(), call.inputs[3],
                                  call.inputs[5], layer_.x.get(), call.outputs[0], layer_.state.get(),
                                  call.inputs[6], call.inputs[7], call.outputs[2], layer_.cell_state,
                                  if_given(call.inputs, 8), if_given(call.inputs, 9),
                                  if_given(call.outputs, 3), layer_.weight_bytes, call.inputs[1],
                                  layer_.workspace, scratch_.in(call.workspace), layer_.note_bytes, notes),
          kAction);
    // cuDNN can only add to the weights' gradient, so the gradient is zeroed first.
    check(cudaMemsetAsync(call.outputs[1], 0, layer_.weight_bytes, native(*call.stream)), kAction);
    check(cudnnRNNBackwardWeights_v8(handle, layer_.rnn.get(), CUDNN_WGRAD_MODE_ADD, lengths, layer_.x.get(),
                                     call.inputs[0], layer_.state.get(), call.inputs[6], layer_.y.get(),
                                     call.inputs[3], layer_.weight_bytes, call.outputs[1], layer_.workspace,
                                     scratch_.in(call.workspace), layer_.note_bytes, notes),
          kAction);
  }

 private:
  Layer layer_;
  Scratch scratch_;
  Scratch notes_;
};

const bool whole_layer_registered =
    register_kernel<WholeLayer, ForwardKernel>(Device::Kind::gpu) &&
    register_kernel<WholeLayerBackward, LayerBackwardKernel>(Device::Kind::gpu) &&
    register_layer_library([](const RnnShape& form, Device device) {
      const Layer layer(form, device);
      const auto notes = static_cast<std::int64_t>(layer.note_bytes);
      return layer.is_usable && layer_passes_trial(WholeLayer(form, notes), device) ? std::optional(notes)
                                                                                    : std::nullopt;
    });

}  // namespace
}  // namespace sluice::detail::cuda
