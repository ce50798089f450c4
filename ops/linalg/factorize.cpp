// This file defines the factorizations and their gradients.
#include <sluice/autograd.h>
#include <sluice/linalg.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/matmul.h>
#include <sluice/ops/reduction.h>

#include <algorithm>

#include "ops/linalg/linalg.h"

namespace sluice {
namespace detail {
namespace {

/// Returns aᵀ·b.
Array inner_products(const Array& a, const Array& b) { return matmul(transposed_matrices(a), b); }
/// Returns a·bᵀ.
Array outer_products(const Array& a, const Array& b) { return matmul(a, transposed_matrices(b)); }
/// Returns the symmetric matrix that has the lower triangle of `a`.
Array mirrored_lower(const Array& a) { return tril(a) + transposed_matrices(tril(a, -1)); }
Array minus_transpose(const Array& a) { return a - transposed_matrices(a); }
Array identity_mask(const Array& values) {
  return eye(values.shape()[-1], {DType::boolean, values.device()});
}

/// Returns the matrix of v[j] − v[i]. Its diagonal is 1, so that it can divide a matrix whose diagonal is 0.
Array gaps_between(const Array& values) {
  return where(identity_mask(values), 1, expand_dims(values, -2) - expand_dims(values, -1));
}

/// Holds orthonormal columns, and the gradient by them, which may be undefined.
struct Basis {
  Array vectors;
  Array gradient;

  /// Returns the first `count` columns. The others only span the complement of those, so a loss cannot depend
  /// on their rotation within it, and their gradient moves to the columns that they must stay orthogonal to.
  [[nodiscard]] Basis first(std::int64_t count) const {
    if (vectors.shape()[-1] == count) return *this;
    const Array kept = slice(vectors, -1, {.stop = count});
    if (!gradient.defined()) return {kept, {}};
    const Array overlap = inner_products(slice(gradient, -1, {.start = count}), kept);
    return {kept,
            slice(gradient, -1, {.stop = count}) - matmul(slice(vectors, -1, {.start = count}), overlap)};
  }
};

Array cholesky_gradient(const Array& l, const Array& g) {
  const Solve by_transpose("the gradient of cholesky", Triangle{}, true);
  const Array half = apply(by_transpose, {l, mirrored_lower(inner_products(l, g)) / 2});
  return apply(by_transpose, {l, transposed_matrices(half)});
}

/// Follows Seeger et al., "Auto-Differentiating Linear Algebra", for a square `r`.
Array tall_qr_gradient(const Array& q, const Array& r, const Array& by_q, const Array& by_r) {
  const Array right = by_q + matmul(q, mirrored_lower(outer_products(r, by_r) - inner_products(by_q, q)));
  const Solve by_r_inverse("the gradient of qr", Triangle{.upper = true}, false);
  return transposed_matrices(apply(by_r_inverse, {r, transposed_matrices(right)}));
}

Array qr_gradient(std::span<const Array> outputs, std::span<const Array> gradients) {
  const std::int64_t columns = outputs[1].shape()[-1];
  const std::int64_t least = std::min(outputs[0].shape()[-2], columns);
  const auto [q, given] = Basis{outputs[0], gradients[0]}.first(least);
  const Array r = slice(outputs[1], -2, {.stop = least});
  const Array by_q = given.defined() ? given : zeros_like(q);
  const Array by_r = gradients[1].defined() ? slice(gradients[1], -2, {.stop = least}) : zeros_like(r);
  if (columns == least) return tall_qr_gradient(q, r, by_q, by_r);
  // The first columns of a wide matrix decide Q, and the rest of R is Qᵀ times its other columns.
  const std::vector<Array> parts = split_sizes(r, {least, columns - least}, -1);
  const std::vector<Array> by_parts = split_sizes(by_r, {least, columns - least}, -1);
  const Array through_rest = matmul(q, outer_products(parts[1], by_parts[1]));
  return concatenate(
      {tall_qr_gradient(q, parts[0], by_q + through_rest, by_parts[0]), matmul(q, by_parts[1])}, -1);
}

Array eigh_gradient(const Array& values, const Array& by_values, const Basis& basis) {
  const Array& v = basis.vectors;
  Array left = by_values.defined() ? v * expand_dims(by_values, -2) : zeros_like(v);
  if (basis.gradient.defined())
    left = left + matmul(v, minus_transpose(inner_products(v, basis.gradient)) / (2 * gaps_between(values)));
  return outer_products(left, v);
}

/// Follows Townsend, "Differentiating the Singular Value Decomposition", with no squares that could overflow.
Array svd_gradient(const Array& s, const Array& by_s, const Basis& u, const Basis& v) {
  const Array row = expand_dims(s, -2);
  Array left = by_s.defined() ? u.vectors * expand_dims(by_s, -2) : zeros_like(u.vectors);
  if (!u.gradient.defined() && !v.gradient.defined()) return outer_products(left, v.vectors);
  const auto overlap = [](const Basis& side) {
    return inner_products(side.vectors, side.gradient.defined() ? side.gradient : zeros_like(side.vectors));
  };
  const Array in_u = overlap(u);
  const Array in_v = overlap(v);
  const Array sums = where(identity_mask(s), 1, row + expand_dims(s, -1));
  const Array core = (minus_transpose(in_u + in_v) / gaps_between(s)) + (minus_transpose(in_u - in_v) / sums);
  left = left + matmul(u.vectors, core / 2);
  // On the longer side, the vectors can also turn out of their span.
  const auto can_turn = [&](const Basis& side) {
    return side.gradient.defined() && side.vectors.shape()[-2] > s.shape()[-1];
  };
  if (can_turn(u)) left = left + ((u.gradient - matmul(u.vectors, in_u)) / row);
  const Array gradient = outer_products(left, v.vectors);
  return can_turn(v) ? gradient + outer_products(u.vectors / row, v.gradient - matmul(v.vectors, in_v))
                     : gradient;
}

/// Returns the symmetric matrices with the chosen triangle as the lower one.
Array as_lower(const Array& a, const linalg::SymmetricOptions& options) {
  const Array matrices = as_square_matrices(a);
  return options.upper ? transposed_matrices(matrices) : matrices;
}

}  // namespace

void Factorize::describe(Attributes& attributes) const {
  attributes.add("kind", static_cast<double>(kind));
  attributes.add("vectors", static_cast<double>(vectors));
}

std::vector<TensorType> Factorize::infer(std::span<const TensorType> inputs) const {
  const TensorType& a = inputs[0];
  const std::int64_t rows = a.shape[-2];
  const std::int64_t columns = a.shape[-1];
  const std::int64_t least = std::min(rows, columns);
  const std::int64_t left = vectors == Vectors::full ? rows : least;
  const std::int64_t right = vectors == Vectors::full && kind == Factorization::svd ? columns : least;
  const std::int64_t most = std::max(rows, columns);
  require(most <= INT32_MAX && std::max({rows * columns, rows * left, right * columns}) <= INT32_MAX,
          "takes and makes matrices of fewer than 2^31 elements, but got {}{}", a.shape,
          vectors == Vectors::full ? "; ask for the reduced factorization" : "");
  const auto each = [&](const Shape& shape) { return a.with(joined(batch_of(a.shape), shape)); };
  if (is_lu()) return {a.with(a.shape), each({rows}).with(DType::int32)};
  if (is_cholesky()) return {a.with(a.shape)};
  if (kind == Factorization::qr) return {each({rows, left}), each({left, columns})};
  if (vectors == Vectors::none) return {each({least})};
  if (kind == Factorization::eigh) return {each({least}), a.with(a.shape)};
  return {each({least}), each({rows, left}), each({right, columns})};
}

double Factorize::flops(std::span<const TensorType> inputs) const {
  const Shape& a = inputs[0].shape;
  return static_cast<double>(a.size()) * static_cast<double>(std::min(a[-1], a[-2])) *
         (is_spectral() ? 20 : 2);
}

Saved Factorize::saves(Slots /*wanted*/) const {
  return is_spectral() && vectors == Vectors::none ? Saved{.inputs = slots(0)} : Saved{.outputs = kAllSlots};
}

std::vector<Array> Factorize::gradient(const Backward& backward) const {
  const TensorType& a = backward.input_types[0];
  if (a.shape.size() == 0) return {zeros(a.shape, {a.dtype, a.device})};
  if (is_cholesky()) return {cholesky_gradient(backward.outputs[0], backward.gradient())};
  if (kind == Factorization::qr) return {qr_gradient(backward.outputs, backward.gradients)};
  // The vectors are computed now if the forward pass did without them.
  const std::vector<Array> results = vectors == Vectors::none
                                         ? factorize(function, kind, backward.inputs[0], Vectors::thin)
                                         : std::vector(backward.outputs.begin(), backward.outputs.end());
  std::vector<Array> by(backward.gradients.begin(), backward.gradients.end());
  by.resize(results.size());
  if (kind == Factorization::eigh) return {eigh_gradient(results[0], by[0], {results[1], by[1]})};
  const Basis u{results[1], by[1]};
  const Basis v{transposed_matrices(results[2]), by[2].defined() ? transposed_matrices(by[2]) : Array()};
  const std::int64_t least = results[0].shape()[-1];
  return {svd_gradient(results[0], by[0], u.first(least), v.first(least))};
}

std::vector<Array> factorize(std::string_view function, Factorization kind, const Array& a, Vectors vectors) {
  return apply_into(Factorize(function, kind, vectors), {a}, {});
}

}  // namespace detail

namespace linalg {

using detail::Factorization;
using detail::Vectors;

Array cholesky(const Array& a, const SymmetricOptions& options, Where where) {
  return detail::composed("cholesky", {a}, where, [&] {
    const Array l = factorize("cholesky", Factorization::cholesky, detail::as_lower(a, options))[0];
    return options.upper ? detail::transposed_matrices(l) : l;
  });
}

CholeskyResult cholesky_ex(const Array& a, const SymmetricOptions& options, Where where) {
  return detail::composed("cholesky_ex", {a}, where, [&] {
    const Array l = factorize("cholesky_ex", Factorization::any_cholesky, detail::as_lower(a, options))[0];
    return CholeskyResult{options.upper ? detail::transposed_matrices(l) : l,
                          all(isfinite(diagonal(detach(l))), -1)};
  });
}

QrResult qr(const Array& a, const QrOptions& options, Where where) {
  return detail::composed("qr", {a}, where, [&] {
    const auto results = factorize("qr", Factorization::qr, detail::as_matrices(a),
                                   options.mode == QrMode::complete ? Vectors::full : Vectors::thin);
    return QrResult{results[0], results[1]};
  });
}

SvdResult svd(const Array& a, const SvdOptions& options, Where where) {
  return detail::composed("svd", {a}, where, [&] {
    const auto results = factorize("svd", Factorization::svd, detail::as_matrices(a),
                                   options.full_matrices ? Vectors::full : Vectors::thin);
    return SvdResult{results[1], results[0], results[2]};
  });
}

Array svdvals(const Array& a, Where where) {
  return detail::composed("svdvals", {a}, where, [&] {
    return factorize("svdvals", Factorization::svd, detail::as_matrices(a))[0];
  });
}

EighResult eigh(const Array& a, const SymmetricOptions& options, Where where) {
  return detail::composed("eigh", {a}, where, [&] {
    const auto results = factorize("eigh", Factorization::eigh, detail::as_lower(a, options), Vectors::thin);
    return EighResult{results[0], results[1]};
  });
}

Array eigvalsh(const Array& a, const SymmetricOptions& options, Where where) {
  return detail::composed("eigvalsh", {a}, where, [&] {
    return factorize("eigvalsh", Factorization::eigh, detail::as_lower(a, options))[0];
  });
}

}  // namespace linalg
}  // namespace sluice
