// Both GPU programs in this file reduce each row of scores over its classes.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/cuda/fold.h"
#include "ops/loss/labels.h"
#include "ops/normalization/rows_cuda.h"

namespace sluice::detail::cuda {

struct LabelledRows {
  std::int64_t length;
  /// The columns after these are padding.
  std::int64_t classes;
  bool integer_labels;
  Elements scores;
  const void* labels;

  [[nodiscard]] SLUICE_HOST_DEVICE double label(std::int64_t row) const {
    return label_at(labels, integer_labels, row);
  }
  /// Returns the row's class index, or -1 if its label is invalid.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t target(std::int64_t row) const {
    return class_of(label(row), classes);
  }
  [[nodiscard]] SLUICE_HOST_DEVICE float score(std::int64_t row, std::int64_t column) const {
    return load<1>(scores + ((row * length) + column))[0];
  }
};

template <int Lanes>
struct SoftmaxLoss {
  using Value = Exponentials;

  LabelledRows rows;
  Elements losses;
  Elements gradient;
  std::int32_t* fault_raised;
  double* fault_value;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t row, const Terms& columns) const {
    return Value::of(Rows<Lanes>{rows.length, rows.scores}, row, columns);
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, Value b) { return Value::merge(a, b); }

  SLUICE_HOST_DEVICE void finish(std::int64_t row, Value total) const {
    const std::int64_t target = rows.target(row);
    if (target >= 0) {
      losses.set(row, logf(total.sum) - (rows.score(row, target) - total.peak));
      return;
    }
    losses.set(row, NAN);
    // Several bad rows may race to report. Stores do not tear, so the value is the label of one of them.
    *fault_value = rows.label(row);
    *fault_raised = 1;
  }

  SLUICE_HOST_DEVICE void spread(std::int64_t row, Value total, const Terms& columns) const {
    const std::int64_t target = rows.target(row);
    Rows<Lanes>{rows.length, rows.scores}.map(row, columns, gradient, [&](std::int64_t element, float score) {
      const bool is_target = element == (row * rows.length) + target;
      return target >= 0 ? (expf(score - total.peak) / total.sum) - (is_target ? 1.0F : 0.0F) : 0.0F;
    });
  }
};

/// Computes `row_in_top_k` with several threads per row, by counting the classes that rank above the label.
template <int Lanes>
struct RankLabel {
  using Value = std::int64_t;

  LabelledRows rows;
  int k;
  float* result;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t row, const Terms& columns) const {
    const std::int64_t target = rows.target(row);
    if (target < 0) return k;
    const float own = rows.score(row, target);
    if (std::isnan(own)) return k;
    Value ahead = 0;
    const std::int64_t own_element = (row * rows.length) + target;
    Rows<Lanes>{rows.length, rows.scores}.visit(
        row, columns, [&](std::int64_t element, const Pack<Lanes>& scores) {
          for (int lane = 0; lane < Lanes; ++lane) {
            if (scores[lane] > own || (scores[lane] == own && element + lane < own_element)) ++ahead;
          }
        });
    return ahead;
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, Value b) { return a + b; }
  SLUICE_HOST_DEVICE void finish(std::int64_t row, Value ahead) const {
    result[row] = ahead < k ? 1.0F : 0.0F;
  }
};

}  // namespace sluice::detail::cuda
