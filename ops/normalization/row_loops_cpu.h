// These per-row loops are chosen at run time for the instruction set and the element type. They compute in
// *wide* floats: doubles for float64, and otherwise floats. `out` may alias the first input.
#pragma once

#include <sluice/dtype.h>

#include <cstdint>

namespace sluice::detail {

/// The softmax of x is exp(x − peak) / total.
struct SoftmaxScale {
  double peak;
  double total;
};

/// Describes `width` adjacent rows whose elements are `stride` apart.
struct Columns {
  static constexpr std::int64_t kWidest = 256;

  std::int64_t length;
  std::int64_t stride;
  std::int64_t width;
};

/// Describes the elements that a norm standardises together. gamma and beta have a wide float for each
/// channel.
struct NormGroup {
  std::int64_t channels;
  std::int64_t positions;
  const void* gamma;
  const void* beta;
  /// Otherwise the mean is taken as 0.
  bool centres = true;
};

/// A group is standardised as (x − mean)·scale.
struct GroupMoments {
  double mean;
  double scale;
};

struct RowLoops {
  SoftmaxScale (*softmax)(const void* x, std::int64_t length, void* out);
  void (*log_softmax)(const void* x, std::int64_t length, void* out);
  void (*softmax_backward)(const void* dy, const void* y, std::int64_t length, void* out);
  void (*softmax_of_columns)(const void* x, const Columns& columns, bool logarithm, void* out);
  void (*softmax_backward_of_columns)(const void* dy, const void* y, const Columns& columns, void* out);
  GroupMoments (*normalize)(const void* x, const NormGroup& group, double epsilon, void* out);
  /// Adds to the wide gradients of gamma and beta.
  void (*normalize_backward)(const void* dy, const void* x, const NormGroup& group, GroupMoments moments,
                             void* out, void* dgamma, void* dbeta);
  void (*standardize_backward)(const void* dy, const void* y, double scale, std::int64_t length, void* out);
};

const RowLoops& row_loops(DType dtype);

}  // namespace sluice::detail
