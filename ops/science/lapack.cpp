// Runs the routines of ops/linalg/solver.h with LAPACK. Each call is serial, and the engine's workers share
// the matrices of a batch, and the columns of a right-hand side.
#include <sluice/engine.h>

#include <cmath>
#include <type_traits>

#include "ops/core/checks.h"
#include "ops/cpu/runs.h"
#include "ops/science/module.h"

// These declare Fortran's interface, for which not every system has a header. Each argument is passed by
// address, and the length of each string follows the others.
namespace sluice::detail::fortran {

using Int = const int*;
using Flag = const char*;
using Length = std::size_t;

template <typename T>
using Getrf = void(Int m, Int n, T* a, Int lda, int* pivots, int* info);
template <typename T>
using Getrs = void(Flag trans, Int n, Int nrhs, const T* a, Int lda, Int pivots, T* b, Int ldb, int* info,
                   Length);
template <typename T>
using Trsm = void(Flag side, Flag uplo, Flag trans, Flag diag, Int m, Int n, const T* alpha, const T* a,
                  Int lda, T* b, Int ldb, Length, Length, Length, Length);
template <typename T>
using Potrf = void(Flag uplo, Int n, T* a, Int lda, int* info, Length);
template <typename T>
using Geqrf = void(Int m, Int n, T* a, Int lda, T* tau, T* work, Int lwork, int* info);
template <typename T>
using Orgqr = void(Int m, Int n, Int k, T* a, Int lda, const T* tau, T* work, Int lwork, int* info);
template <typename T>
using Gesdd = void(Flag job, Int m, Int n, T* a, Int lda, T* s, T* u, Int ldu, T* vt, Int ldvt, T* work,
                   Int lwork, int* iwork, int* info, Length);
template <typename T>
using Syevd = void(Flag job, Flag uplo, Int n, T* a, Int lda, T* w, T* work, Int lwork, int* iwork,
                   Int liwork, int* info, Length, Length);

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
Getrf<float> sgetrf_;
Getrf<double> dgetrf_;
Getrs<float> sgetrs_;
Getrs<double> dgetrs_;
Trsm<float> strsm_;
Trsm<double> dtrsm_;
Potrf<float> spotrf_;
Potrf<double> dpotrf_;
Geqrf<float> sgeqrf_;
Geqrf<double> dgeqrf_;
Orgqr<float> sorgqr_;
Orgqr<double> dorgqr_;
Gesdd<float> sgesdd_;
Gesdd<double> dgesdd_;
Syevd<float> ssyevd_;
Syevd<double> dsyevd_;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace sluice::detail::fortran

namespace sluice::detail {
namespace {

using namespace fortran;
using std::int64_t;

template <typename T>
class LapackSolver final : public Solver {
 public:
  explicit LapackSolver(const SolverProblem& given)
      : Solver(given), m_(given.rows), n_(given.columns), k_(given.least()) {
    if (is_solve()) return;
    // Divide and conquer takes up to 4k² + 7k values, which LAPACK counts in 32 bits.
    constexpr int kLargest = 23000;
    const bool is_spectral = problem.routine == Routine::gesvd || problem.routine == Routine::syevd;
    require(!is_spectral || problem.vectors == Vectors::none || k_ <= kLargest,
            "LAPACK finds the vectors of matrices up to order {}, but this has order {}", kLargest, k_);
    T wanted = 0;
    T unread = 0;
    int integers = 0;
    int info = 0;
    if (problem.routine != Routine::getrf && problem.routine != Routine::potrf)
      factorize({.a = &unread, .values = &unread, .u = &unread, .vt = &unread, .info = &info}, 0, &wanted, -1,
                &integers, -1);
    // A float may have rounded the size down.
    work_size_ = static_cast<int>(std::min<double>(std::ceil(wanted * (1 + 0x1p-20)), INT32_MAX));
    integer_size_ = is_spectral ? std::max(integers, 8 * k_) : 0;
    slot_bytes_ = round_up(
        (int64_t{work_size_} * int64_t{sizeof(T)}) + (integer_size_ * int64_t{sizeof(int)}), int64_t{64});
    workspace = std::min(problem.count, workers_) * slot_bytes_;
  }

  void run(const SolverCall& call) const override {
    if (is_solve()) return solve(call);
    parallel_for(problem.count, grain_for(kCallCost + (int64_t{m_} * n_ * k_)),
                 [&](int64_t begin, int64_t end) {
                   const int64_t slot = problem.count <= workers_ ? begin : thread_role().worker;
                   auto* const work =
                       reinterpret_cast<T*>(static_cast<std::byte*>(call.workspace) + (slot * slot_bytes_));
                   for (int64_t matrix = begin; matrix < end; ++matrix)
                     factorize(call, matrix, work, work_size_, reinterpret_cast<int*>(work + work_size_),
                               integer_size_);
                 });
  }

 private:
  /// The smallest call costs about as much as copying so many elements.
  static constexpr int64_t kCallCost = 256;

  template <typename Single, typename Double>
  static auto* pick(Single* of_floats, Double* of_doubles) {
    if constexpr (std::is_same_v<T, float>)
      return of_floats;
    else
      return of_doubles;
  }

  [[nodiscard]] bool is_solve() const {
    return problem.routine == Routine::getrs || problem.routine == Routine::trsm;
  }

  /// With sizes of −1, this only writes the sizes that the routine wants into the two workspaces.
  void factorize(const SolverCall& call, int64_t matrix, T* work, int work_size, int* integers,
                 int integer_size) const {
    T* const a = static_cast<T*>(call.a) + (matrix * problem.stride());
    T* const values = static_cast<T*>(call.values) + (matrix * k_);
    int* const info = call.info + matrix;
    const int left = problem.vectors_among(m_);
    const int right = problem.vectors_among(n_);
    switch (problem.routine) {
      case Routine::getrf:
        return pick(sgetrf_, dgetrf_)(&m_, &n_, a, &m_, call.pivots + (matrix * m_), info);
      case Routine::potrf:
        return pick(spotrf_, dpotrf_)("L", &m_, a, &m_, info, 1);
      case Routine::geqrf:
        return pick(sgeqrf_, dgeqrf_)(&m_, &n_, a, &m_, values, work, &work_size, info);
      case Routine::orgqr:
        return pick(sorgqr_, dorgqr_)(&m_, &left, &k_, a, &m_, values, work, &work_size, info);
      case Routine::gesvd:
        return pick(sgesdd_, dgesdd_)(&"NSA"[static_cast<int>(problem.vectors)], &m_, &n_, a, &m_, values,
                                      static_cast<T*>(call.u) + (matrix * u.matrix), &m_,
                                      static_cast<T*>(call.vt) + (matrix * vt.matrix), &right, work,
                                      &work_size, integers, info, 1);
      default:
        return pick(ssyevd_, dsyevd_)(problem.vectors == Vectors::none ? "N" : "V", "L", &m_, a, &m_, values,
                                      work, &work_size, integers, &integer_size, info, 1, 1);
    }
  }

  /// The panels of columns do not depend on the number of workers, so neither does the rounding.
  void solve(const SolverCall& call) const {
    const int64_t width = std::min<int64_t>(n_, std::max(256, 16384 / m_));
    const int64_t panels = divide_up(int64_t{n_}, width);
    const char* const transposed = problem.transposed ? "T" : "N";
    parallel_for(problem.count * panels, grain_for(kCallCost + (width * m_ * m_)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t matrix = task / panels;
                     const int64_t first = task % panels * width;
                     const auto columns = static_cast<int>(std::min(width, n_ - first));
                     const T* const a = static_cast<const T*>(call.a) + (matrix * problem.stride());
                     T* const b = static_cast<T*>(call.b) + (((matrix * n_) + first) * m_);
                     if (problem.routine == Routine::getrs) {
                       int info = 0;
                       pick(sgetrs_, dgetrs_)(transposed, &m_, &columns, a, &m_, call.pivots + (matrix * m_),
                                              b, &m_, &info, 1);
                     } else {
                       const T one = 1;
                       pick(strsm_, dtrsm_)("L", problem.upper ? "U" : "L", transposed,
                                            problem.unitriangular ? "U" : "N", &m_, &columns, &one, a, &m_, b,
                                            &m_, 1, 1, 1, 1);
                     }
                   }
                 });
  }

  int m_;
  int n_;
  int k_;
  int64_t workers_ = default_engine().threads();
  int work_size_ = 0;
  int integer_size_ = 0;
  int64_t slot_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Solver> plan_with_lapack(const SolverProblem& problem) {
  if (problem.dtype == DType::float64) return std::make_unique<LapackSolver<double>>(problem);
  return std::make_unique<LapackSolver<float>>(problem);
}

}  // namespace sluice::detail

extern "C" [[gnu::visibility("default")]] const sluice::detail::ScienceModule* sluice_science_module() {
  static constexpr sluice::detail::ScienceModule kModule{sluice::detail::plan_with_lapack,
                                                         sluice::detail::plan_with_eigen};
  return &kModule;
}
