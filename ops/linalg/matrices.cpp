// This file checks the operands of linear algebra, and defines its functions that only compose operators.
#include <sluice/autograd.h>
#include <sluice/linalg.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/reduction.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/linalg/linalg.h"

namespace sluice {
namespace detail {
namespace {

void require_matrices(const Array& a) {
  require(a.rank() >= 2, "needs matrices (..., M, N), but got {}", a.shape());
}

/// Returns the norm along one axis, which is kept.
Array vector_norm(const Array& x, double order, int axis) {
  const ReduceOptions along{{axis}, true};
  if (order == 2) return sluice::norm(x, along);
  if (order == 0) return sum(astype(x != 0, x.dtype()), along);
  const Array magnitudes = abs(x);
  if (order == 1 || (x.shape()[axis] == 0 && order > 0)) return sum(magnitudes, along);
  Array extreme = order > 0 ? max(magnitudes, along) : min(magnitudes, along);
  if (std::isinf(order)) return extreme;
  // Dividing by the extreme keeps the powers in range. Zeros are masked, so that their gradient is 0.
  const Array peak = detach(extreme);
  const Array is_regular = logical_and(peak > 0, isfinite(peak));
  const Array is_masked = logical_or(magnitudes == 0, logical_not(is_regular));
  const Array ratios = where(is_masked, 1, magnitudes / where(is_regular, peak, 1));
  const Array total = sum(where(is_masked, 0, power(ratios, order)), along);
  return peak * power(where(is_regular, total, 1), 1 / order);
}

/// Returns the norms of the matrices along two axes, in the order of the other axes.
Array matrix_norm(const Array& x, const linalg::NormOptions& options, int rows, int columns) {
  std::vector<int> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != rows && axis != columns) order.push_back(axis);
  }
  order.insert(order.end(), {rows, columns});
  const Array matrices = transpose(x, order);
  if (options.nuclear) return sum(linalg::svdvals(matrices), -1);
  const double size = std::abs(*options.ord);
  require(size == 1 || size == 2 || std::isinf(size),
          "the order of a matrix norm is ±1, ±2 or ±inf, but got {}; for a vector norm, give one axis",
          *options.ord);
  const Array candidates = size == 2 ? linalg::svdvals(matrices) : sum(abs(matrices), size == 1 ? -2 : -1);
  if (candidates.shape()[-1] == 0) return sum(candidates, -1);
  return *options.ord > 0 ? max(candidates, -1) : min(candidates, -1);
}

}  // namespace

Array as_matrices(const Array& a, const Array& other) {
  require_matrices(a);
  const bool is_wide = a.dtype() == DType::float64 || (other.defined() && other.dtype() == DType::float64);
  return astype(a, is_wide ? DType::float64 : DType::float32);
}

Array as_square_matrices(const Array& a, const Array& other) {
  require(a.rank() >= 2 && a.shape()[-1] == a.shape()[-2], "needs square matrices (..., N, N), but got {}",
          a.shape());
  return as_matrices(a, other);
}

Array as_right_hand_side(const Array& a, const Array& b) {
  const std::int64_t rows = a.shape()[-2];
  const bool may_be_vectors = b.rank() > 1 && b.shape()[-1] == rows;
  require(b.rank() > 0 && b.shape()[b.rank() == 1 ? 0 : -2] == rows,
          "the matrices {} need a right-hand side ({}) or (..., {}, K), but got {}{}", a.shape(), rows, rows,
          b.shape(), may_be_vectors ? "; for a batch of vectors, add a last axis with expand_dims" : "");
  return astype(b.rank() == 1 ? expand_dims(b, 1) : b, a.dtype());
}

}  // namespace detail

namespace linalg {

Array diagonal(const Array& a, Where where) {
  return detail::composed("diagonal", {a}, where, [&] {
    detail::require_matrices(a);
    const std::int64_t rows = a.shape()[-2];
    const std::int64_t columns = a.shape()[-1];
    const Array flat = reshape(a, detail::joined(detail::batch_of(a.shape()), {rows * columns}));
    return slice(flat, -1, {.stop = std::min(rows, columns) * (columns + 1), .step = columns + 1});
  });
}

Array trace(const Array& a, Where where) {
  return detail::composed("trace", {a}, where, [&] { return sum(diagonal(a), -1); });
}

Array norm(const Array& x, const NormOptions& options, Where where) {
  using detail::require;
  return detail::composed("norm", {x}, where, [&] {
    const Array values = astype(x, promote_types(x.dtype(), DType::float32));
    if (!options.ord && !options.nuclear) return sluice::norm(values, {options.axes, options.keepdims});
    require(!options.ord || !options.nuclear, "takes either an order or nuclear, but got both");
    require(!std::isnan(options.ord.value_or(0)), "the order is nan");
    std::vector<int> axes(options.axes.empty() ? x.rank() : 0);
    std::iota(axes.begin(), axes.end(), 0);
    for (const int axis : options.axes) axes.push_back(detail::checked_axis(x.shape(), axis));
    require(axes.size() == 2 || (axes.size() == 1 && !options.nuclear),
            "this norm needs {}, but got {} of {}; choose them with .axes",
            options.nuclear ? "two axes" : "one axis or two", axes.size(), x.shape());
    require(axes.size() == 1 || axes[0] != axes[1], "the axis {} is given twice", axes[0]);
    Shape result;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool is_reduced = axis == axes.front() || axis == axes.back();
      if (!is_reduced || options.keepdims) result.push_back(is_reduced ? 1 : x.shape()[axis]);
    }
    return reshape(axes.size() == 1 ? detail::vector_norm(values, *options.ord, axes[0])
                                    : detail::matrix_norm(values, options, axes[0], axes[1]),
                   result);
  });
}

}  // namespace linalg
}  // namespace sluice
