// These operators convert a predictor's weights and activations between float32 and 8 bits.
#pragma once

#include <array>

#include "ops/core/op.h"

namespace sluice::detail {

/// Describes how an activation is stored: the real value is the element times `scale`. Signed 8-bit values
/// are also stored in uint8 arrays, which users never see.
struct Quantization {
  DType dtype = DType::float32;
  bool is_signed = false;
  float scale = 1;

  [[nodiscard]] bool is_8_bit() const { return dtype == DType::uint8; }
  /// Adds one attribute that encodes both the type and the scale: the scale is negated for signed values.
  void describe(std::string_view name, Attributes& attributes) const {
    if (is_8_bit()) attributes.add(name, is_signed ? -scale : scale);
  }
  /// Calls `body` with a zero of the C++ type that holds an element.
  template <typename Body>
  void with_type(Body body) const {
    if (!is_8_bit()) return body(float{});
    is_signed ? body(std::int8_t{}) : body(std::uint8_t{});
  }
};

/// (x, [scale, shift]) -> x·scale + shift in another quantization, with an optional ReLU. The scale and the
/// shift are per channel, and with them x must have two or four axes. The operator fails if a NaN or an
/// infinity would be quantised to 8 bits.
struct Requantize final : FixedResultOp {
  Requantize(Quantization input, Quantization output, bool rectify, const Shape& shape)
      : FixedResultOp({.shape = shape, .dtype = output.dtype}), from(input), to(output), relu(rectify) {}
  [[nodiscard]] std::string_view name() const override { return "requantize"; }
  void describe(Attributes& attributes) const override {
    from.describe("from", attributes);
    to.describe("to", attributes);
    if (relu) attributes.add("relu", 1);
  }
  [[nodiscard]] Slots in_place(std::size_t /*output*/) const override { return slots(0); }

  Quantization from;
  Quantization to;
  bool relu;
};

/// Holds the arguments of the loop that computes x·scale + shift and rounds to the nearest value of `to`.
struct RequantizeLoop {
  Quantization from;
  Quantization to;
  bool relu;
  /// The scales and shifts repeat every `period` elements, which is a multiple of 16.
  const float* scale;
  const float* shift;
  std::int64_t period;
};

/// (x) -> the `Counts` of x's floats. A value's bin is its exponent and its top five mantissa bits.
struct Histogram final : FixedResultOp {
  static constexpr unsigned kDroppedBits = 18;
  /// Only the top octave is kept, since no calibrated range is narrower than half the largest magnitude.
  static constexpr std::int64_t kBins = 32;

  struct Counts {
    /// This is the highest bin that is not empty.
    std::int64_t top = 0;
    std::int64_t nonzero = 0;
    std::int64_t negative = 0;
    /// Sums the bins of all values, which gives the geometric mean of those that are not 0.
    std::int64_t sum_of_bins = 0;
    /// Holds the counts of the bins from `top` downwards.
    std::array<std::int64_t, kBins> below_top{};
  };

  Histogram() : FixedResultOp({.shape = {sizeof(Counts) / sizeof(std::int64_t)}, .dtype = DType::int64}) {}
  [[nodiscard]] std::string_view name() const override { return "histogram"; }
};

}  // namespace sluice::detail
