// This file wraps cuDNN's convolution in a GPU kernel. cuDNN's tensor-core engines need all three arrays
// channels-last, so the kernel requests that layout and leaves its result in it, even for the weight
// gradient. A compiled step converts many weights in one launch, for both passes that read them, and the
// optimiser kernels read the gradient without converting it.
#pragma once

#include <array>
#include <optional>

#include "ops/convolution/plain.h"
#include "ops/cuda/trial/trial.h"
#include "ops/elementwise/epilogue.h"
#include "ops/movement/movement_cuda.h"

namespace sluice::detail::cuda {

/// `Library` is cuDNN, `ReferenceConvolution`, or a test double for cuDNN. The library works on channels-last
/// arrays of one dtype, and accumulates into the result if the operator has an addend.
template <typename Library>
class ConvolutionKernel final : public Kernel {
 public:
  template <typename Setting>
  ConvolutionKernel(const Convolution& op, const KernelRequest& request, const Setting& setting)
      : library_(op, request, setting),
        rest_(op.epilogue, stored_as(request.outputs[0], Layout::channels_last), false) {
    needs_.input_layouts.assign(request.inputs.size(), Layout::channels_last);
    needs_.output_layouts = {Layout::channels_last};
    needs_.workspace = library_.workspace();
  }

  void run(const KernelCall& call) const override {
    rest_.load_addend(call);
    library_.run(*call.stream, {call.inputs[0], call.inputs[1], call.outputs[0]}, call.workspace);
    rest_.finish(call);
  }

  [[nodiscard]] const Library& library() const { return library_; }

 private:
  Library library_;
  LibraryEpilogue rest_;
};

/// Runs the reference convolution, with one thread for every `stride`-th element of the result.
class ReferenceConvolution {
 public:
  ReferenceConvolution(const Convolution& op, const KernelRequest& request, std::int64_t stride)
      : geometry_(conv_geometry(op, Layout::channels_last)),
        accumulates_(op.epilogue.addend.has_value()),
        result_(request.outputs[0]),
        stride_(stride) {}

  [[nodiscard]] static std::size_t workspace() { return 0; }
  void run(Stream& stream, const std::array<const void*, 3>& addresses, void* /*workspace*/) const;

 private:
  ConvGeometry geometry_;
  bool accumulates_;
  TensorType result_;
  std::int64_t stride_;
};

template <typename Library>
bool register_convolution_library() noexcept {
  const auto choose = [](const Op& op, const KernelRequest& request) {
    return choose_algorithm<ConvolutionKernel, Library, ReferenceConvolution>(
        FastPath::cudnn_convolution, static_cast<const Convolution&>(op), request);
  };
  return register_kernel({typeid(Convolution), Device::Kind::gpu, choose, {.floats = Floats::all}});
}

}  // namespace sluice::detail::cuda
