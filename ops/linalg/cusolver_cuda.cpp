// Runs the routines of ops/linalg/solver.h with cuSOLVER and cuBLAS. Batches of small matrices take the
// batched routines, and other matrices one call each.
#include <cublas_v2.h>
#include <cusolverDn.h>
#include <fmt/format.h>

#include <map>
#include <mutex>
#include <type_traits>

#include "ops/cuda/device_scope.h"
#include "ops/cuda/launch.h"
#include "ops/cuda/lazy_library.h"
#include "ops/linalg/linalg_cuda.h"
#include "ops/linalg/solver.h"

namespace sluice::detail::cuda {
namespace {

const LazyLibrary& cusolver() {
  static const auto* const library = new LazyLibrary("cusolver", CUSOLVER_VER_MAJOR);
  return *library;
}

const LazyLibrary& cublas() {
  static const auto* const library = new LazyLibrary("cublas", CUBLAS_VER_MAJOR);
  return *library;
}

void check_solver(cusolverStatus_t status) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) throw Error("cuSOLVER has run out of memory");
  throw Error(fmt::format("cuSOLVER has failed with status {}", static_cast<int>(status)));
}

void check_solver(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuBLAS has failed: {}", SLUICE_IMPORT(cublas(), cublasGetStatusString)(status)));
}

template <typename T, typename Single, typename Double>
auto for_type(Single of_floats, Double of_doubles) {
  if constexpr (std::is_same_v<T, float>)
    return of_floats;
  else
    return of_doubles;
}

// These give a routine for the type `T` that is in scope.
#define SLUICE_CUSOLVER(name) \
  for_type<T>(SLUICE_IMPORT(cusolver(), cusolverDnS##name), SLUICE_IMPORT(cusolver(), cusolverDnD##name))
#define SLUICE_CUBLAS(name) \
  for_type<T>(SLUICE_IMPORT(cublas(), cublasS##name), SLUICE_IMPORT(cublas(), cublasD##name))

/// Each stream has its own handles, since they own device memory. Like the streams, they are never destroyed.
struct SolverHandles {
  explicit SolverHandles(cudaStream_t stream) {
    check_solver(SLUICE_IMPORT(cusolver(), cusolverDnCreate)(&solver));
    check_solver(SLUICE_IMPORT(cusolver(), cusolverDnSetStream)(solver, stream));
    check_solver(SLUICE_IMPORT(cusolver(), cusolverDnCreateGesvdjInfo)(&svd_settings));
    check_solver(SLUICE_IMPORT(cusolver(), cusolverDnCreateSyevjInfo)(&eigh_settings));
    check_solver(SLUICE_IMPORT(cublas(), cublasCreate_v2)(&blas));
    check_solver(SLUICE_IMPORT(cublas(), cublasSetStream_v2)(blas, stream));
  }

  cusolverDnHandle_t solver = nullptr;
  cublasHandle_t blas = nullptr;
  /// By default, Jacobi's method runs to machine precision and sorts its results.
  gesvdjInfo_t svd_settings = nullptr;
  syevjInfo_t eigh_settings = nullptr;
};

struct DeviceSolvers {
  /// The mutex guards the map, and the handles of the null stream, with which any thread may plan.
  std::mutex mutex;
  std::map<cudaStream_t, SolverHandles> by_stream;

  const SolverHandles& of(cudaStream_t stream) { return by_stream.try_emplace(stream, stream).first->second; }
};

template <typename T>
class GpuSolver final : public Solver {
 public:
  explicit GpuSolver(const SolverProblem& given)
      : Solver(given),
        m_(given.rows),
        n_(given.columns),
        k_(given.least()),
        step_(std::min(given.count, suits_batched(given) ? kMostTogether : 1)),
        shared_(per_device<DeviceSolvers>(given.device.index)) {
    if (problem.routine == Routine::gesvd && step_ > 1) {  // Jacobi's method gives all of U, and V itself.
      u = {m_ * m_, 1, m_};
      vt = {n_ * n_, n_, 1};
    }
    const DeviceScope scope(problem.device.index);
    const std::scoped_lock lock(shared_.mutex);
    check_solver(query_work(shared_.of(nullptr)));
    // The library's own workspace is followed by two lists of addresses, or by the `info` of `getrs`.
    lists_offset_ = round_up(std::int64_t{work_size_} * std::int64_t{sizeof(T)}, std::int64_t{256});
    workspace = lists_offset_ + (2 * step_ * sizeof(void*));
  }

  void run(const SolverCall& call) const override {
    const SolverHandles& handles = handles_of(native(*call.stream));
    for (std::int64_t first = 0; first < problem.count; first += step_) {
      const Operands operands = operands_at(call, first);
      if (step_ == 1)
        run_one(handles, operands);
      else
        run_batch(handles, operands, static_cast<int>(std::min(step_, problem.count - first)), *call.stream);
    }
  }

 private:
  /// Some batched routines give each matrix a row of the grid, of which there are at most 65,535.
  static constexpr std::int64_t kMostTogether = 16384;
  static constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;

  struct Operands {
    T* a;
    T* b;
    T* values;
    T* u;
    T* vt;
    int* pivots;
    int* info;
    T* work;
    void* lists;
  };

  static bool suits_batched(const SolverProblem& given) {
    if (given.routine == Routine::geqrf || given.routine == Routine::orgqr) return false;
    return given.rows <= (given.routine == Routine::gesvd || given.routine == Routine::syevd ? 32 : 256);
  }

  [[nodiscard]] const SolverHandles& handles_of(cudaStream_t stream) const {
    std::unique_lock lock(shared_.mutex);
    if (shared_.by_stream.contains(stream)) return shared_.of(stream);
    // New handles allocate, which must not overlap the launch of a collective. The scope is locked first.
    lock.unlock();
    const DeviceScope scope(problem.device.index);
    lock.lock();
    return shared_.of(stream);
  }

  [[nodiscard]] Operands operands_at(const SolverCall& call, std::int64_t matrix) const {
    const auto at = [&]<typename Element>(Element* data, std::int64_t stride) {
      return data == nullptr ? nullptr : data + (matrix * stride);
    };
    return {.a = at(static_cast<T*>(call.a), problem.stride()),
            .b = at(static_cast<T*>(call.b), std::int64_t{m_} * n_),
            .values = at(static_cast<T*>(call.values), k_),
            .u = at(static_cast<T*>(call.u), u.matrix),
            .vt = at(static_cast<T*>(call.vt), vt.matrix),
            .pivots = at(call.pivots, m_),
            .info = at(call.info, 1),
            .work = static_cast<T*>(call.workspace),
            .lists = static_cast<std::byte*>(call.workspace) + lists_offset_};
  }

  [[nodiscard]] cusolverEigMode_t job() const {
    return problem.vectors == Vectors::none ? CUSOLVER_EIG_MODE_NOVECTOR : CUSOLVER_EIG_MODE_VECTOR;
  }
  [[nodiscard]] cublasOperation_t operation() const { return problem.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
  [[nodiscard]] cublasFillMode_t triangle() const { return problem.upper ? CUBLAS_FILL_MODE_UPPER : kLower; }
  [[nodiscard]] cublasDiagType_t diagonal() const {
    return problem.unitriangular ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  }

  cusolverStatus_t query_work(const SolverHandles& handles) {
    cusolverDnHandle_t solver = handles.solver;
    const auto count = static_cast<int>(step_);
    int* const size = &work_size_;
    switch (problem.routine) {
      case Routine::getrf:
        if (count > 1) break;
        return SLUICE_CUSOLVER(getrf_bufferSize)(solver, m_, m_, nullptr, m_, size);
      case Routine::potrf:
        if (count > 1) break;
        return SLUICE_CUSOLVER(potrf_bufferSize)(solver, kLower, m_, nullptr, m_, size);
      case Routine::geqrf:
        return SLUICE_CUSOLVER(geqrf_bufferSize)(solver, m_, n_, nullptr, m_, size);
      case Routine::orgqr:
        return SLUICE_CUSOLVER(orgqr_bufferSize)(solver, m_, problem.vectors_among(m_), k_, nullptr, m_,
                                                 nullptr, size);
      case Routine::gesvd:
        if (count == 1) return SLUICE_CUSOLVER(gesvd_bufferSize)(solver, m_, n_, size);
        return SLUICE_CUSOLVER(gesvdjBatched_bufferSize)(solver, job(), m_, n_, nullptr, m_, nullptr, nullptr,
                                                         m_, nullptr, n_, size, handles.svd_settings, count);
      case Routine::syevd:
        if (count == 1)
          return SLUICE_CUSOLVER(syevd_bufferSize)(solver, job(), kLower, m_, nullptr, m_, nullptr, size);
        return SLUICE_CUSOLVER(syevjBatched_bufferSize)(solver, job(), kLower, m_, nullptr, m_, nullptr, size,
                                                        handles.eigh_settings, count);
      case Routine::getrs:
      case Routine::trsm:
        break;
    }
    return CUSOLVER_STATUS_SUCCESS;
  }

  void run_one(const SolverHandles& handles, const Operands& x) const {
    cusolverDnHandle_t solver = handles.solver;
    const T one = 1;
    switch (problem.routine) {
      case Routine::getrf:
        return check_solver(SLUICE_CUSOLVER(getrf)(solver, m_, m_, x.a, m_, x.work, x.pivots, x.info));
      case Routine::getrs:
        return check_solver(SLUICE_CUSOLVER(getrs)(solver, operation(), m_, n_, x.a, m_, x.pivots, x.b, m_,
                                                   static_cast<int*>(x.lists)));
      case Routine::trsm:
        return check_solver(SLUICE_CUBLAS(trsm_v2)(handles.blas, CUBLAS_SIDE_LEFT, triangle(), operation(),
                                                   diagonal(), m_, n_, &one, x.a, m_, x.b, m_));
      case Routine::potrf:
        return check_solver(SLUICE_CUSOLVER(potrf)(solver, kLower, m_, x.a, m_, x.work, work_size_, x.info));
      case Routine::geqrf:
        return check_solver(
            SLUICE_CUSOLVER(geqrf)(solver, m_, n_, x.a, m_, x.values, x.work, work_size_, x.info));
      case Routine::orgqr:
        return check_solver(SLUICE_CUSOLVER(orgqr)(solver, m_, problem.vectors_among(m_), k_, x.a, m_,
                                                   x.values, x.work, work_size_, x.info));
      case Routine::gesvd: {
        const auto which = static_cast<signed char>("NSA"[static_cast<int>(problem.vectors)]);
        return check_solver(SLUICE_CUSOLVER(gesvd)(solver, which, which, m_, n_, x.a, m_, x.values, x.u, m_,
                                                   x.vt, n_, x.work, work_size_, nullptr, x.info));
      }
      case Routine::syevd:
        return check_solver(
            SLUICE_CUSOLVER(syevd)(solver, job(), kLower, m_, x.a, m_, x.values, x.work, work_size_, x.info));
    }
  }

  void run_batch(const SolverHandles& handles, const Operands& x, int count, Stream& stream) const {
    if (problem.routine == Routine::gesvd) {
      return check_solver(SLUICE_CUSOLVER(gesvdjBatched)(handles.solver, job(), m_, n_, x.a, m_, x.values,
                                                         x.u, m_, x.vt, n_, x.work, work_size_, x.info,
                                                         handles.svd_settings, count));
    }
    if (problem.routine == Routine::syevd) {
      return check_solver(SLUICE_CUSOLVER(syevjBatched)(handles.solver, job(), kLower, m_, x.a, m_, x.values,
                                                        x.work, work_size_, x.info, handles.eigh_settings,
                                                        count));
    }
    const auto list = [&](T* first, std::int64_t stride, std::int64_t place) {
      T** const addresses = static_cast<T**>(x.lists) + place;
      for_each(stream, count,
               ListMatrices{reinterpret_cast<std::byte*>(first), stride * std::int64_t{sizeof(T)},
                            reinterpret_cast<void**>(addresses)});
      return addresses;
    };
    T** const a = list(x.a, problem.stride(), 0);
    if (problem.routine == Routine::getrf)
      return check_solver(SLUICE_CUBLAS(getrfBatched)(handles.blas, m_, a, m_, x.pivots, x.info, count));
    if (problem.routine == Routine::potrf)
      return check_solver(SLUICE_CUSOLVER(potrfBatched)(handles.solver, kLower, m_, a, m_, x.info, count));
    T** const b = list(x.b, std::int64_t{m_} * n_, step_);
    if (problem.routine == Routine::getrs) {
      int bad_argument = 0;
      return check_solver(SLUICE_CUBLAS(getrsBatched)(handles.blas, operation(), m_, n_, a, m_, x.pivots, b,
                                                      m_, &bad_argument, count));
    }
    const T one = 1;
    check_solver(SLUICE_CUBLAS(trsmBatched)(handles.blas, CUBLAS_SIDE_LEFT, triangle(), operation(),
                                            diagonal(), m_, n_, &one, a, m_, b, m_, count));
  }

  int m_;
  int n_;
  int k_;
  /// Each call takes this many matrices.
  std::int64_t step_;
  DeviceSolvers& shared_;
  int work_size_ = 0;
  std::int64_t lists_offset_ = 0;
};

}  // namespace

std::unique_ptr<Solver> plan_solver(const SolverProblem& problem) {
  // A missing library is reported before the device is touched.
  cusolver();
  cublas();
  if (problem.dtype == DType::float64) return std::make_unique<GpuSolver<double>>(problem);
  return std::make_unique<GpuSolver<float>>(problem);
}

}  // namespace sluice::detail::cuda
