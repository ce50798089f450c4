// Batch norm's SIMD loops are compiled for each instruction set and chosen at run time.
#pragma once

#include <sluice/dtype.h>

#include <cstdint>

namespace sluice::detail {

/// Names the rows of a `Strip::pattern`, which hold the per-channel values that the loops read.
enum PatternRow : std::uint8_t { kCentre, kScale, kShift, kSlope, kOffset, kPatternRows };

/// Describes consecutive elements whose channels repeat every `period` floats, a whole number of vectors.
/// This fits a piece of any layout, and lets a loop keep its per-channel values in registers.
struct Strip {
  std::int64_t length;
  std::int64_t period;
  /// Only the first `width` floats of each period are visited. This is also a whole number of vectors.
  std::int64_t width;
  /// Points to one row of `period` values for each `PatternRow`.
  const float* pattern;
};

/// Below, d = x − centre and y = d·scale + shift. The loops accumulate into `sums`, two rows of one period.
/// With `relu`, y passes through a ReLU and g is dy masked by y > 0. Without it, g is dy.
/// The arrays hold float32 or 16-bit floats, and the arithmetic is in float32.
struct NormLoops {
  std::int64_t lanes;
  /// Sums d and d².
  void (*sum_moments)(const Strip& strip, const void* x, float* sums);
  /// Computes y. The addend, if there is one, is added before the ReLU.
  void (*normalize)(const Strip& strip, const void* x, const void* addend, void* y);
  /// Sums g and g·d.
  void (*sum_gradients)(const Strip& strip, const void* dy, const void* x, float* sums);
  /// Sums g and g·d, where g is dy masked by the given y > 0, and also writes g.
  void (*mask_gradients)(const Strip& strip, const void* dy, const void* x, const void* y, void* g,
                         float* sums);
  /// Computes dx = g·scale + d·slope + offset, plus the addend if there is one.
  void (*input_gradient)(const Strip& strip, const void* dy, const void* x, const void* addend, void* dx);
};

NormLoops norm_loops(DType dtype, bool relu);

}  // namespace sluice::detail
