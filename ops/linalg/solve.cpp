// This file defines the solutions of square systems, the inverse and the determinant.
#include <sluice/linalg.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/matmul.h>
#include <sluice/ops/reduction.h>

#include <limits>

#include "ops/core/composite.h"
#include "ops/linalg/linalg.h"

namespace sluice {
namespace detail {
namespace {

Array identities_like(const Array& a) {
  return broadcast_to(eye(a.shape()[-1], {a.dtype(), a.device()}), a.shape());
}

/// Solves systems whose batches broadcast to `batch`. Each matrix is factorized only once.
Array solve_batch(const Solve& op, const Array& a, const Array& b, const Shape& batch) {
  const auto spread = [&](const Array& x, int axes) {
    const Shape shape = joined(batch, axes_of(x.shape(), x.rank() - axes, x.rank()));
    return shape == x.shape() ? x : broadcast_to(x, shape);
  };
  if (op.triangle) return apply(op, {spread(a, 2), spread(b, 2)});
  const std::vector<Array> factors = factorize(op.function, Factorization::lu, a);
  return apply(op, {a, spread(b, 2), spread(factors[0], 2), spread(factors[1], 1)});
}

/// Solves for `b` (..., N, K). If one matrix serves a whole batch, that becomes further columns of one
/// system.
Array solve_matrices(const Solve& op, const Array& a, const Array& b) {
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  if (batch_of(a.shape()).size() != 1 || batch.size() == 1) return solve_batch(op, a, b, batch);
  const std::int64_t count = batch.size();
  const std::int64_t rows = b.shape()[-2];
  const std::int64_t columns = b.shape()[-1];
  const Array side_by_side =
      reshape(swapaxes(reshape(b, {count, rows, columns}), 0, 1), {rows, count * columns});
  const Array x = solve_batch(op, reshape(a, {rows, rows}), side_by_side, {});
  return reshape(swapaxes(reshape(x, {rows, count, columns}), 0, 1), joined(batch, {rows, columns}));
}

/// Checks the operands, and applies the operators to `b` one after the other.
Array solve_in_turn(std::initializer_list<Solve> ops, const Array& a, const Array& b) {
  const Array matrices = as_square_matrices(a, b);
  Array x = as_right_hand_side(matrices, b);
  for (const Solve& op : ops) x = solve_matrices(op, matrices, x);
  return b.rank() == 1 ? squeeze(x, -1) : x;
}

std::vector<Array> determinant_of(const Array& a, bool logarithm) {
  const Determinant op(logarithm);
  const Array matrices = as_square_matrices(a);
  const std::vector<Array> factors = factorize(op.name(), Factorization::any_lu, matrices);
  return apply_into(op, {matrices, factors[0], factors[1]}, {});
}

/// Returns LU factors in float64, with each pivot of 0 raised to the size of a rounding error in the smallest
/// other one. Then det·A⁻ᵀ is finite, and is the matrix of cofactors to within rounding.
Array without_zero_pivots(const Array& factors) {
  const double epsilon = factors.dtype() == DType::float64 ? 0x1p-53 : 0x1p-30;
  const Array wide = astype(factors, DType::float64);
  const Array is_diagonal = eye(wide.shape()[-1], {DType::boolean, wide.device()});
  const Array pivots = abs(linalg::diagonal(wide));
  const Array smallest =
      min(where(pivots == 0, std::numeric_limits<double>::infinity(), pivots), {{-1}, true});
  const Array raised = expand_dims(where(isinf(smallest), 1, smallest) * epsilon, -1);
  return where(logical_and(is_diagonal, wide == 0), raised, wide);
}

}  // namespace

void Solve::describe(Attributes& attributes) const {
  attributes.add("transposed", transposed ? 1 : 0);
  if (!triangle) return;
  attributes.add("upper", triangle->upper ? 1 : 0);
  attributes.add("unitriangular", triangle->has_unit_diagonal ? 1 : 0);
}

std::vector<TensorType> Solve::infer(std::span<const TensorType> inputs) const {
  const Shape& b = inputs[1].shape;
  require(b[-2] <= INT32_MAX && b[-1] <= INT32_MAX, "takes fewer than 2^31 rows and columns, but got {}", b);
  return {inputs[1].with(b)};
}

double Solve::flops(std::span<const TensorType> inputs) const {
  return static_cast<double>(inputs[1].shape.size()) * static_cast<double>(inputs[1].shape[-2]) *
         (triangle ? 1 : 2);
}

Saved Solve::saves(Slots wanted) const {
  return {.inputs = triangle ? slots(0) : slots(0, 2, 3), .outputs = contains(wanted, 0) ? slots(0) : 0};
}

std::vector<Array> Solve::gradient(const Backward& backward) const {
  const std::span<const Array> in = backward.inputs;
  const Solve adjoint(function, triangle, !transposed);
  std::vector<Array> gradients(in.size());
  const Array& by_b = gradients[1] = triangle ? apply(adjoint, {in[0], backward.gradient()})
                                              : apply(adjoint, {in[0], backward.gradient(), in[2], in[3]});
  if (!backward.wants(0)) return gradients;
  const Array& x = backward.outputs[0];
  Array& by_a = gradients[0] =
      transposed ? matmul(x, transposed_matrices(-by_b)) : matmul(-by_b, transposed_matrices(x));
  if (triangle) {
    const int skipped = triangle->has_unit_diagonal ? 1 : 0;
    by_a = triangle->upper ? triu(by_a, skipped) : tril(by_a, -skipped);
  }
  return gradients;
}

std::vector<TensorType> Determinant::infer(std::span<const TensorType> inputs) const {
  const TensorType result = inputs[1].with(batch_of(inputs[1].shape));
  return {result, result};
}

std::vector<Array> Determinant::gradient(const Backward& backward) const {
  const Array& a = backward.inputs[0];
  if (a.size() == 0) return {zeros_like(a), {}, {}};
  const Array factors = logarithm ? backward.inputs[1] : without_zero_pivots(backward.inputs[1]);
  const Array& pivots = backward.inputs[2];
  const Array inverse = apply(Solve(name(), {}, true), {a, identities_like(factors), factors, pivots});
  const Array scale =
      logarithm ? backward.gradient() : backward.gradient() * apply(*this, {a, factors, pivots});
  return {reshape(scale, joined(scale.shape(), {1, 1})) * inverse, {}, {}};
}

}  // namespace detail

namespace linalg {

Array solve(const Array& a, const Array& b, Where where) {
  return detail::composed("solve", {a, b}, where,
                          [&] { return detail::solve_in_turn({detail::Solve("solve", {}, false)}, a, b); });
}

Array inv(const Array& a, Where where) {
  return detail::composed("inv", {a}, where, [&] {
    const Array matrices = detail::as_square_matrices(a);
    return detail::solve_matrices(detail::Solve("inv", {}, false), matrices,
                                  detail::identities_like(matrices));
  });
}

Array solve_triangular(const Array& a, const Array& b, const TriangularOptions& options, Where where) {
  return detail::composed("solve_triangular", {a, b}, where, [&] {
    const detail::Solve op("solve_triangular", detail::Triangle{options.upper, options.unitriangular},
                           !options.left);
    if (options.left || b.rank() < 2 || a.rank() < 2) return detail::solve_in_turn({op}, a, b);
    detail::require(b.shape()[-1] == a.shape()[-1], "x·a = b needs b (..., K, {}) for a {}, but got {}",
                    a.shape()[-1], a.shape(), b.shape());
    return detail::transposed_matrices(detail::solve_in_turn({op}, a, detail::transposed_matrices(b)));
  });
}

Array cholesky_solve(const Array& b, const Array& factor, const SymmetricOptions& options, Where where) {
  return detail::composed("cholesky_solve", {b, factor}, where, [&] {
    const detail::Triangle triangle{.upper = options.upper};
    return detail::solve_in_turn({detail::Solve("cholesky_solve", triangle, options.upper),
                                  detail::Solve("cholesky_solve", triangle, !options.upper)},
                                 factor, b);
  });
}

Array det(const Array& a, Where where) {
  return detail::composite_call("det", {a}, {}, where, [&] { return detail::determinant_of(a, false)[0]; });
}

SlogdetResult slogdet(const Array& a, Where where) {
  return detail::composed("slogdet", {a}, where, [&] {
    const std::vector<Array> results = detail::determinant_of(a, true);
    return SlogdetResult{results[1], results[0]};
  });
}

}  // namespace linalg
}  // namespace sluice
