#pragma once

#include <sluice/array.h>

#include <vector>

namespace sluice {

struct ReduceOptions {
  /// The axes to reduce, negative from the end. With none, all are reduced.
  std::vector<int> axes{};
  /// Keeps the reduced axes, with size 1.
  bool keepdims = false;
};

Array sum(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
Array mean(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());
/// NaN if any value is. Equal maxima share the gradient.
Array max(const Array& x, const ReduceOptions& options = {}, Where where = Where::current());

/// The int64 index of the first maximum along `axis`, or of the first NaN.
Array argmax(const Array& x, int axis, Where where = Where::current());

}  // namespace sluice
