// These per-row loops are chosen at run time for the instruction set. `out` may alias the first input.
#pragma once

#include <cstdint>

namespace sluice::detail {

/// The log-softmax of x is (x − peak) − log_total.
struct SoftmaxScale {
  float peak;
  float log_total;
};

struct RowLoops {
  SoftmaxScale (*softmax)(const float* x, std::int64_t length, float* out);
  void (*log_softmax)(const float* x, std::int64_t length, float* out);
  /// Returns the scale factor that it applied, which is 1 / sqrt(variance + epsilon).
  float (*standardize)(const float* x, std::int64_t length, double epsilon, float* out);
  void (*softmax_backward)(const float* dy, const float* y, std::int64_t length, float* out);
  void (*standardize_backward)(const float* dy, const float* y, float scale, std::int64_t length, float* out);
};

const RowLoops& row_loops();

}  // namespace sluice::detail
