// A short cut for tiny element-wise calls, whose checks and node would cost several times their work.
#pragma once

#include <cstdint>

#include "ops/core/op.h"

namespace sluice::detail {

/// Runs the call on this thread, with no node, if it is cheap, its operands are ready on the CPU, and
/// nothing tapes, records or profiles it. Otherwise it does nothing, and the result names nothing.
///
/// `code` stands for all of the operator's options. `second` may be null.
Array try_directly(const Op& op, std::uint64_t code, const Array& first, const Array* second);

}  // namespace sluice::detail
