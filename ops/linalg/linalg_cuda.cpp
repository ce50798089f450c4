#include "ops/linalg/linalg_cuda.h"

#include "ops/core/checks.h"
#include "ops/cuda/on_gpu.h"
#include "ops/linalg/kernels.h"

namespace sluice::detail::cuda {
namespace {

struct OnCusolver : OnGpu {
  static std::unique_ptr<Solver> plan(const SolverProblem& problem) {
    // cuSOLVER's gesvd counts in 32 bits. It has been seen to give wrong results at order 19,000, with no
    // error.
    constexpr int kLargest = 18900;
    require(problem.routine != Routine::gesvd || problem.least() <= kLargest,
            "cuSOLVER finds the SVD of matrices up to order {}, but this has order {}", kLargest,
            problem.least());
    return plan_solver(problem);
  }

  template <typename Body>
  static void each_entry(const KernelCall& call, std::int64_t count, std::int64_t rows, std::int64_t columns,
                         const Body& body) {
    each(call, count * rows * columns, MatrixEntries<Body>{rows, columns, body});
  }
};

const bool linalg_registered = register_linalg_kernels<OnCusolver>();

}  // namespace
}  // namespace sluice::detail::cuda
