#pragma once

#include <memory>

#include "ops/convolution/convolution.h"
#include "ops/core/kernel.h"

namespace sluice::detail {

/// Direct convolution of any shape.
std::unique_ptr<Kernel> make_onednn_convolution(const Convolution& op, const KernelRequest& request);

}  // namespace sluice::detail
