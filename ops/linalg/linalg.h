// Declares the operators behind <sluice/linalg.h>. They take float32 or float64, and do not broadcast. Each
// is named after the public function that applies it, whose name must be a literal.
#pragma once

#include <sluice/ops/arrangement.h>
#include <sluice/ops/movement.h>

#include <optional>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/linalg/solver.h"

namespace sluice::detail {

enum class Factorization : std::uint8_t {
  /// (a) -> LAPACK's column-major factors, and int32 pivots. A singular matrix raises the fault. The factors
  /// have no gradient; their readers differentiate by `a` itself.
  lu,
  /// This is the same, but takes singular matrices too.
  any_lu,
  /// (a) -> L, from the lower triangle.
  cholesky,
  /// This is the same, but raises no fault.
  any_cholesky,
  /// (a) -> Q, R.
  qr,
  /// (a) -> S, and with vectors U, Vh.
  svd,
  /// (a) -> eigenvalues, and with vectors V, from the lower triangle.
  eigh,
};

/// A matrix that is not finite, or for which the factorization fails, gets results of NaN.
struct Factorize final : Op {
  Factorize(std::string_view called, Factorization how, Vectors wanted)
      : function(called), kind(how), vectors(wanted) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = is_lu() ? 0 : slots(0), .differentiable_outputs = slots(0, 1, 2)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  [[nodiscard]] bool is_lu() const { return kind == Factorization::lu || kind == Factorization::any_lu; }
  [[nodiscard]] bool is_cholesky() const {
    return kind == Factorization::cholesky || kind == Factorization::any_cholesky;
  }
  [[nodiscard]] bool is_spectral() const { return kind == Factorization::svd || kind == Factorization::eigh; }

  std::string_view function;
  Factorization kind;
  Vectors vectors;
};

std::vector<Array> factorize(std::string_view function, Factorization kind, const Array& a,
                             Vectors vectors = Vectors::none);

struct Triangle {
  bool upper = false;
  bool has_unit_diagonal = false;
};

/// With a triangle, this is (a, b) -> a⁻¹·b, and a 0 on the diagonal raises the fault. Otherwise it is
/// (a, b, LU factors, pivots) -> a⁻¹·b, where `a` is only there to get the gradient, so that the backward
/// pass reuses the factors.
struct Solve final : Op {
  Solve(std::string_view called, std::optional<Triangle> part, bool transposes_a)
      : function(called), triangle(part), transposed(transposes_a) {}
  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0, 1)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::string_view function;
  std::optional<Triangle> triangle;
  bool transposed;
};

/// (a, LU factors, pivots) -> the determinant or the logarithm of its magnitude, and its sign. As for
/// `Solve`, `a` is not read.
struct Determinant final : Op {
  explicit Determinant(bool takes_logarithm) : logarithm(takes_logarithm) {}
  [[nodiscard]] std::string_view name() const override { return logarithm ? "slogdet" : "det"; }
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.inputs = slots(0, 1, 2)}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  bool logarithm;
};

/// (a, its pseudo-inverse) -> a copy of the latter, in float64, with the pseudo-inverse's gradient by `a`.
/// The gradient through the SVD would be NaN wherever singular values are equal or 0.
struct PseudoInverse final : Op {
  [[nodiscard]] std::string_view name() const override { return "pinv"; }
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = slots(0)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {inputs[1].with(Layout::row_major)};
  }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override {
    return {.inputs = slots(0), .outputs = slots(0)};
  }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;
};

inline Shape batch_of(const Shape& matrices) { return axes_of(matrices, 0, matrices.rank() - 2); }
inline Array transposed_matrices(const Array& a) { return swapaxes(a, -1, -2); }

/// Checks that `a` holds matrices, and converts it to the type in which it is combined with `other`.
Array as_matrices(const Array& a, const Array& other = {});
Array as_square_matrices(const Array& a, const Array& other = {});
/// Checks the right-hand side of a system, and returns it as matrices of the type of `a`.
Array as_right_hand_side(const Array& a, const Array& b);

}  // namespace sluice::detail
