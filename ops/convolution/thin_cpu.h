// The images' gradient of a convolution with very few input channels, as a network's first has.
#pragma once

#include "ops/convolution/convolution.h"
#include "ops/core/kernel.h"

namespace sluice::detail {

bool suits_thin_gradient(const Convolution& op, const KernelRequest& request);
std::unique_ptr<Kernel> make_thin_gradient(const Convolution& op, const KernelRequest& request);

}  // namespace sluice::detail
