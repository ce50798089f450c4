#pragma once

#include "ops/kernel/kernel.h"
#include "ops/optimizer/gradient_cuda.h"

namespace sluice::detail::cuda {

/// Plans how an update reads its gradient, which is the input that follows the weight and its state.
class GradientInput {
 public:
  GradientInput(const KernelRequest& request, KernelNeeds& needs) : index_(request.outputs.size()) {
    const TensorType& type = request.inputs[index_];
    gradient_.dtype = type.dtype;
    if (type.layout != Layout::channels_last) return;
    const ChannelGeometry sizes = channel_geometry(type);
    if (sizes.pixels > UINT16_MAX || type.shape.size() > UINT32_MAX) return;
    gradient_.pixels = static_cast<std::uint16_t>(sizes.pixels);
    gradient_.channels = static_cast<std::uint32_t>(sizes.channels);
    needs.input_layouts.resize(index_);
    needs.input_layouts.push_back(Layout::channels_last);
  }

  [[nodiscard]] Gradient of(const KernelCall& call) const {
    Gradient gradient = gradient_;
    gradient.data = call.inputs[index_];
    return gradient;
  }

 private:
  std::size_t index_;
  Gradient gradient_{.data = nullptr, .dtype = DType::float32, .pixels = 1, .channels = 1};
};

}  // namespace sluice::detail::cuda
