// LAPACK and cuSOLVER have the same routines, so the kernels of both devices call them through this
// interface. All matrices are column-major, and those of a batch follow each other in memory.
#pragma once

#include <sluice/device.h>
#include <sluice/dtype.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace sluice::detail {

class Stream;

/// These have LAPACK's names. `potrf` and `syevd` read the lower triangle.
enum class Routine : std::uint8_t { getrf, getrs, trsm, potrf, geqrf, orgqr, gesvd, syevd };

/// Says how many singular vectors, eigenvectors or columns of Q are wanted.
enum class Vectors : std::uint8_t { none, thin, full };

struct SolverProblem {
  Routine routine;
  DType dtype;
  Device device;
  std::int64_t count;
  /// These give the shape of `a`, or for `getrs` and `trsm` that of `b`. Neither is 0.
  int rows;
  int columns;
  Vectors vectors = Vectors::none;
  /// `getrs` and `trsm` solve with the transpose of `a`.
  bool transposed = false;
  /// These describe the triangle of `trsm`.
  bool upper = false;
  bool unitriangular = false;

  [[nodiscard]] int least() const { return std::min(rows, columns); }
  /// Returns the number of vectors that are wanted from a space of this dimension.
  [[nodiscard]] int vectors_among(int dimension) const {
    return vectors == Vectors::full ? dimension : least();
  }
  /// Returns the distance between two matrices `a`. `orgqr` needs room for all the columns of Q.
  [[nodiscard]] std::int64_t stride() const {
    if (routine == Routine::getrs || routine == Routine::trsm) return std::int64_t{rows} * rows;
    const bool holds_q = routine == Routine::geqrf || routine == Routine::orgqr;
    return std::int64_t{rows} * (holds_q ? std::max(columns, vectors_among(rows)) : columns);
  }
};

/// Holds the device memory of one run. Each routine uses what LAPACK's does.
struct SolverCall {
  void* a = nullptr;
  void* b = nullptr;
  /// Holds `least()` singular values, eigenvalues or scales of reflectors for each matrix.
  void* values = nullptr;
  void* u = nullptr;
  void* vt = nullptr;
  int* pivots = nullptr;
  /// Receives LAPACK's `info` for each matrix, except from `getrs` and `trsm`.
  int* info = nullptr;
  void* workspace = nullptr;
  Stream* stream = nullptr;
};

/// Gives the distances, in elements, between the matrices of a batch, their rows and their columns.
struct MatrixStrides {
  std::int64_t matrix;
  std::int64_t row;
  std::int64_t column;
};

/// A solver is a routine that is planned for one problem. Several threads may run it at once.
class Solver {
 public:
  explicit Solver(const SolverProblem& given) : problem(given) {
    if (problem.routine != Routine::gesvd || problem.vectors == Vectors::none) return;
    const std::int64_t right = problem.vectors_among(problem.columns);
    u = {std::int64_t{problem.rows} * problem.vectors_among(problem.rows), 1, problem.rows};
    vt = {right * problem.columns, 1, right};
  }
  virtual ~Solver() = default;
  virtual void run(const SolverCall& call) const = 0;

  SolverProblem problem;
  /// The solver needs this many bytes of scratch memory.
  std::size_t workspace = 0;
  /// These say how `gesvd` stores its vectors.
  MatrixStrides u{};
  MatrixStrides vt{};
};

namespace cuda {
/// Plans with cuSOLVER or cuBLAS. `gesvd` takes no matrix that has more columns than rows.
std::unique_ptr<Solver> plan_solver(const SolverProblem& problem);
}  // namespace cuda

}  // namespace sluice::detail
