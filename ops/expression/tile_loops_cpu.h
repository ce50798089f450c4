// These loops over tiles are compiled for each instruction set and chosen at run time. They work on whole
// blocks, so every element takes the same instructions, wherever it lies and however the threads share the
// array.
#pragma once

#include <cstdint>

#include "ops/expression/term.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {

inline constexpr std::int64_t kBlock = 64;

struct TileOperand {
  const void* data;
  /// This is the number of elements from one block to the next. It is 0 if one block repeats a scalar.
  std::int64_t step;
};

/// `out` may be an operand whose elements have its size.
using TileLoop = void (*)(const TileOperand& a, const TileOperand& b, const TileOperand& c, void* out,
                          std::int64_t blocks);

/// Returns the loop of a function or a select, whose last operand has the type `operands`.
TileLoop tile_loop(const Term& term, DType operands);

/// Reduces dense values (groups, rows, width) into `totals` (groups, width), which are doubles for floats,
/// and otherwise int64 like the values.
using FoldLoop = void (*)(const void* values, std::int64_t groups, std::int64_t rows, std::int64_t width,
                          void* totals);

FoldLoop fold_loop(Reduction reduction, DType dtype);

}  // namespace sluice::detail
