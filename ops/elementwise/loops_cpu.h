// Element-wise loops, compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>

#include "ops/core/strided.h"
#include "ops/elementwise/functions.h"

namespace sluice::detail {

/// Both write elements [begin, end) of `out`, which may be an input that is not broadcast.
using UnaryLoop = void (*)(const float* x, float* out, std::int64_t begin, std::int64_t end);
using BinaryLoop = void (*)(const StridedWalk& walk, const float* a, const float* b, float* out,
                            std::int64_t begin, std::int64_t end);

UnaryLoop unary_loop(UnaryFunction function);
BinaryLoop binary_loop(BinaryFunction function);

}  // namespace sluice::detail
