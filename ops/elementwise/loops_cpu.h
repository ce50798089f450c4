// These element-wise loops are compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>

#include "ops/elementwise/functions.h"
#include "ops/kernel/strided.h"

namespace sluice::detail {

/// Both kinds of loop write elements [begin, end) of `out`, which may alias an input that is not broadcast.
using UnaryLoop = void (*)(const float* x, float* out, std::int64_t begin, std::int64_t end);
using BinaryLoop = void (*)(const StridedWalk& walk, const float* a, const float* b, float* out,
                            std::int64_t begin, std::int64_t end);

UnaryLoop unary_loop(UnaryFunction function);
BinaryLoop binary_loop(BinaryFunction function);

}  // namespace sluice::detail
