#pragma once

#include "ops/core/kernel.h"

namespace sluice::detail {

bool has_16_bit_operand(const KernelRequest& request);

/// Serves 16-bit operands with a kernel for float32, through copies in the workspace.
std::unique_ptr<Kernel> make_widened(const KernelFactory& make, const Op& op, const KernelRequest& request);

}  // namespace sluice::detail
