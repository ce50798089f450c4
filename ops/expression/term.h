#pragma once

#include <sluice/dtype.h>

#include <cstdint>

#include "ops/elementwise/functions.h"

namespace sluice::detail {

using TermId = std::uint16_t;

/// One expression may have this many terms, inputs and results, which the arguments of a GPU kernel can hold.
inline constexpr int kMostTerms = 160;
inline constexpr int kMostFusedInputs = 16;
inline constexpr int kMostFusedResults = 8;
/// On a GPU, this many of the results may be reduced, and only to sums or means of floats.
inline constexpr int kMostFusedSums = 4;

/// Describes one value of an expression. The operands of a function have one type, which has more or fewer
/// than 16 bits: only inputs and casts are 16-bit floats.
struct Term {
  enum class Kind : std::uint8_t { input, number, cast, unary, binary, select };

  Kind kind;
  DType dtype;
  UnaryFunction unary{};
  BinaryFunction binary{};
  /// These are earlier terms, except that an input has its index here. A select has its condition first.
  TermId operands[3]{};  // NOLINT(modernize-avoid-c-arrays): also compiled for the GPU
  double number = 0;

  [[nodiscard]] constexpr int arity() const {
    if (kind == Kind::input || kind == Kind::number) return 0;
    if (kind == Kind::select) return 3;
    return kind == Kind::binary ? 2 : 1;
  }
};

}  // namespace sluice::detail
