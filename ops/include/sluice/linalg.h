// Linear algebra, with the names and conventions of `numpy.linalg`.
//
// A matrix is the last two axes of an array, and the axes before them are a batch, which broadcasts. Results
// are float64 if an operand is, and otherwise float32, even under `MixedPrecision`. Gradients can be
// differentiated again.
//
// A matrix that a function cannot take, such as a singular one, is an error when the result is read. The
// error names its place in the batch. A matrix that holds NaN or infinity is such an error for `cholesky`,
// `eigh`, `svd` and what is built on them, whereas `solve`, `inv`, `det`, `slogdet` and `qr` give NaN for it.
#pragma once

#include <sluice/array.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace sluice::linalg {

/// Returns the x for which a·x = b, by LU factorization with partial pivoting. `a` is (..., N, N), and `b` is
/// (..., N, K) or one vector (N). For a batch of vectors, add a last axis of size 1. A pivot that is exactly
/// 0 is an error; a matrix that is only nearly singular gives large values.
Array solve(const Array& a, const Array& b, Where where = Where::current());

/// Returns the inverse of (..., N, N), which must not be singular. `solve` is faster and more accurate than a
/// product with the inverse.
Array inv(const Array& a, Where where = Where::current());

/// Describes the triangular system of `solve_triangular`.
struct TriangularOptions {
  /// Reads the upper triangle of `a` in place of the lower. The other one is ignored.
  bool upper = false;
  /// Solves a·x = b if true, and x·a = b, for `b` of shape (..., K, N), if false.
  bool left = true;
  /// Takes the diagonal to be all ones, whatever it holds.
  bool unitriangular = false;
};

/// Works like `solve` for a triangular `a`, as in `solve_triangular(r, b, {.upper = true})`. A 0 on the
/// diagonal is an error.
Array solve_triangular(const Array& a, const Array& b, const TriangularOptions& options,
                       Where where = Where::current());

/// Chooses a triangle of a symmetric matrix, or of its Cholesky factor.
struct SymmetricOptions {
  /// Uses the upper triangle in place of the lower. The other one is ignored.
  bool upper = false;
};

/// Returns the lower triangular L for which a = L·Lᵀ or, with `upper`, its transpose. `a` (..., N, N) must be
/// positive definite. As in PyTorch, its gradient is symmetric, though only one triangle is read.
Array cholesky(const Array& a, const SymmetricOptions& options = {}, Where where = Where::current());

/// Holds the Cholesky factors, and a boolean for each matrix that says whether it has one.
struct CholeskyResult {
  Array factor;
  Array is_definite;
};

/// Works like `cholesky`, but a matrix that is not positive definite gets a factor of NaN, and is no error.
/// Use it to retry with more jitter, or in the closure of `Lbfgs`, which backs away from a NaN.
CholeskyResult cholesky_ex(const Array& a, const SymmetricOptions& options = {},
                           Where where = Where::current());

/// Returns the x for which a·x = b, given `factor = cholesky(a)`. The operands are in PyTorch's order, and
/// `b` is as for `solve`.
Array cholesky_solve(const Array& b, const Array& factor, const SymmetricOptions& options = {},
                     Where where = Where::current());

/// Returns the determinant (...) of (..., N, N). Its gradient is right for singular matrices too, but its
/// second derivative is unreliable for them.
Array det(const Array& a, Where where = Where::current());

/// Holds a determinant as sign · exp(logabsdet). A singular matrix gives 0 and −∞.
struct SlogdetResult {
  Array sign;
  Array logabsdet;
};

/// Returns the determinant of (..., N, N) in a form that neither overflows nor underflows.
SlogdetResult slogdet(const Array& a, Where where = Where::current());

/// Chooses the shapes of `qr`'s results, for a matrix (M, N) and K = min(M, N).
enum class QrMode : std::uint8_t {
  /// Gives q (M, K) and r (K, N).
  reduced,
  /// Gives q (M, M) and r (M, N).
  complete,
};

/// Holds the options of `qr`.
struct QrOptions {
  QrMode mode = QrMode::reduced;
};

/// Holds a = q·r, where `q` has orthonormal columns and `r` is upper triangular.
struct QrResult {
  Array q;
  Array r;
};

/// Returns the QR factorization of (..., M, N). The diagonal of r may be negative. The gradient needs the
/// first min(M, N) columns to be independent.
QrResult qr(const Array& a, const QrOptions& options = {}, Where where = Where::current());

/// Holds the options of `svd`.
struct SvdOptions {
  /// For a matrix (M, N) and K = min(M, N), gives u (M, M) and vh (N, N) in place of (M, K) and (K, N).
  bool full_matrices = true;
};

/// Holds a = u·diag(s)·vh. The min(M, N) singular values `s` descend.
struct SvdResult {
  Array u;
  Array s;
  Array vh;
};

/// Returns the singular value decomposition of (..., M, N). The signs of the vectors are arbitrary, and may
/// differ between devices. A gradient through the vectors needs singular values that are distinct and not 0.
SvdResult svd(const Array& a, const SvdOptions& options = {}, Where where = Where::current());

/// Returns only the singular values, which is faster. Their gradient is always finite.
Array svdvals(const Array& a, Where where = Where::current());

/// Holds the eigenvalues (..., N), which ascend, and their unit eigenvectors as the columns of (..., N, N).
struct EighResult {
  Array eigenvalues;
  Array eigenvectors;
};

/// Returns the eigendecomposition of a symmetric (..., N, N). The signs of the vectors are arbitrary. The
/// gradient is symmetric, and through the vectors it needs distinct eigenvalues.
EighResult eigh(const Array& a, const SymmetricOptions& options = {}, Where where = Where::current());

/// Returns only the eigenvalues, which is faster. Their gradient is always finite.
Array eigvalsh(const Array& a, const SymmetricOptions& options = {}, Where where = Where::current());

/// Says which singular values count as 0.
struct RankOptions {
  /// Those that are at most this fraction of the largest do. The default is the level of rounding errors:
  /// max(M, N) times the type's epsilon, and for float32 no more than 4·min(M, N) times.
  std::optional<double> rcond{};
};

/// Holds the results of `lstsq`.
struct LstsqResult {
  /// This is (..., N, K), or (..., N) if `b` is a vector.
  Array solution;
  /// Holds the sum of the squares of a·x − b, for each column of `b`. Unlike NumPy's, it is never left empty.
  Array residuals;
  /// Holds the rank of each matrix, as int64.
  Array rank;
  Array singular_values;
};

/// Returns the x of least norm among those that minimize ‖a·x − b‖. `a` (..., M, N) may have any rank, and
/// `b` is (..., M, K) or one vector (M). It works in float64, by the SVD. The gradient is that for a constant
/// rank.
LstsqResult lstsq(const Array& a, const Array& b, const RankOptions& options = {},
                  Where where = Where::current());

/// Returns the Moore-Penrose pseudo-inverse (..., N, M) of (..., M, N). See `lstsq` for its gradient.
Array pinv(const Array& a, const RankOptions& options = {}, Where where = Where::current());

/// Returns how many singular values of each matrix do not count as 0, as int64.
Array matrix_rank(const Array& a, const RankOptions& options = {}, Where where = Where::current());

/// Returns the main diagonal (..., min(M, N)) of each matrix, in the operand's type.
Array diagonal(const Array& a, Where where = Where::current());

/// Returns the `sum` of each matrix's main diagonal.
Array trace(const Array& a, Where where = Where::current());

/// Chooses a norm. With neither `ord` nor `nuclear`, it is the Euclidean or Frobenius one, over any axes.
struct NormOptions {
  /// The order of a vector norm may be any number or ±∞. That of a matrix norm is ±1 (sums of columns), ±2
  /// (singular values) or ±∞ (sums of rows).
  std::optional<double> ord{};
  /// Chooses the sum of a matrix's singular values.
  bool nuclear = false;
  /// One axis gives a vector norm, and two a matrix norm. An empty list means all axes.
  std::vector<int> axes{};
  /// Keeps the reduced axes, with size 1.
  bool keepdims = false;
};

/// Returns a vector or matrix norm, as in `norm(x, {.ord = 1, .axes = {-1}})`.
Array norm(const Array& x, const NormOptions& options = {}, Where where = Where::current());

}  // namespace sluice::linalg
