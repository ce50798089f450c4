// This file defines what is built on a truncated SVD: least squares, the pseudo-inverse and the rank.
#include <sluice/autograd.h>
#include <sluice/linalg.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/matmul.h>
#include <sluice/ops/reduction.h>

#include <algorithm>

#include "ops/linalg/linalg.h"

namespace sluice {
namespace detail {
namespace {

/// Marks the singular values of `a` that do not count as 0. They were computed in float64, so float32's
/// rounding affects only the data. That error does not grow with the rows, where NumPy's bound would cut off
/// all that is below a hundredth of the largest value in a float32 table of 100,000 rows.
Array significant(const Array& values, const Array& a, const linalg::RankOptions& options) {
  const auto most = static_cast<double>(std::max(a.shape()[-1], a.shape()[-2]));
  const auto least = static_cast<double>(values.shape()[-1]);
  const double rounding = a.dtype() == DType::float64 ? most * 0x1p-52 : std::min(most, 4 * least) * 0x1p-23;
  const double rcond = options.rcond.value_or(rounding);
  require(rcond >= 0, "rcond must not be negative, but is {}", rcond);
  return values > slice(values, -1, {.stop = 1}) * rcond;
}

/// Holds the pseudo-inverse as the product of `scaled_v` and `u_transposed`, which have no gradient.
struct TruncatedSvd {
  TruncatedSvd(std::string_view function, const Array& given, const linalg::RankOptions& options)
      : a(astype(given, DType::float64)) {
    const std::vector<Array> results = factorize(function, Factorization::svd, a, Vectors::thin);
    values = results[0];
    is_kept = significant(detach(values), given, options);
    scaled_v = transposed_matrices(detach(results[2])) *
               expand_dims(is_kept / where(is_kept, detach(values), 1), -2);
    u_transposed = transposed_matrices(detach(results[1]));
  }

  [[nodiscard]] Array inverse() const { return apply(PseudoInverse(), {a, matmul(scaled_v, u_transposed)}); }

  Array a;
  Array values;
  Array is_kept;
  Array scaled_v;
  Array u_transposed;
};

/// Follows Golub and Pereyra. No intermediate matrix is larger than `a`, which must not be wide.
Array tall_pinv_gradient(const Array& a, const Array& p, const Array& g) {
  const Array p_t = transposed_matrices(p);
  const Array g_t = transposed_matrices(g);
  const Array small = matmul(p, g_t);
  return matmul(p_t, small - transposed_matrices(small) - matmul(small, matmul(p, a))) +
         matmul(g_t - matmul(a, small), matmul(p, p_t));
}

}  // namespace

std::vector<Array> PseudoInverse::gradient(const Backward& backward) const {
  const Array& a = backward.inputs[0];
  const Array& p = backward.outputs[0];
  if (a.shape()[-2] >= a.shape()[-1]) return {tall_pinv_gradient(a, p, backward.gradient()), {}};
  const Array turned = tall_pinv_gradient(transposed_matrices(a), transposed_matrices(p),
                                          transposed_matrices(backward.gradient()));
  return {transposed_matrices(turned), {}};
}

}  // namespace detail

namespace linalg {

LstsqResult lstsq(const Array& a, const Array& b, const RankOptions& options, Where where) {
  return detail::composed("lstsq", {a, b}, where, [&] {
    const Array matrices = detail::as_matrices(a);
    const DType dtype = promote_types(matrices.dtype(), b.dtype());
    const detail::TruncatedSvd parts("lstsq", matrices, options);
    const Array targets = detail::as_right_hand_side(parts.a, b);
    // Applying the factors one by one leaves a smaller residual than their product does, which has the
    // gradient.
    const Array accurate = matmul(parts.scaled_v, matmul(parts.u_transposed, detach(targets)));
    const Array differentiable = matmul(parts.inverse(), targets);
    const Array x = differentiable + (accurate - detach(differentiable));
    const auto like_b = [&](const Array& y) { return astype(b.rank() == 1 ? squeeze(y, -1) : y, dtype); };
    return LstsqResult{.solution = like_b(x),
                       .residuals = like_b(sum(square(matmul(parts.a, x) - targets), -2)),
                       .rank = sum(parts.is_kept, -1),
                       .singular_values = astype(parts.values, dtype)};
  });
}

Array pinv(const Array& a, const RankOptions& options, Where where) {
  return detail::composed("pinv", {a}, where, [&] {
    const Array matrices = detail::as_matrices(a);
    return astype(detail::TruncatedSvd("pinv", matrices, options).inverse(), matrices.dtype());
  });
}

Array matrix_rank(const Array& a, const RankOptions& options, Where where) {
  return detail::composed("matrix_rank", {a}, where, [&] {
    const Array matrices = detail::as_matrices(detach(a));
    const Array values =
        factorize("matrix_rank", detail::Factorization::svd, astype(matrices, DType::float64))[0];
    return sum(detail::significant(values, matrices, options), -1);
  });
}

}  // namespace linalg
}  // namespace sluice
