#include "ops/linalg/linalg_cuda.h"

#include "ops/cuda/on_gpu.h"
#include "ops/linalg/kernels.h"

namespace sluice::detail::cuda {
namespace {

struct OnCusolver : OnGpu {
  static std::unique_ptr<Solver> plan(const SolverProblem& problem) { return plan_solver(problem); }

  template <typename Body>
  static void each_entry(const KernelCall& call, std::int64_t count, std::int64_t rows, std::int64_t columns,
                         const Body& body) {
    each(call, count * rows * columns, MatrixEntries<Body>{rows, columns, body});
  }
};

const bool linalg_registered = register_linalg_kernels<OnCusolver>();

}  // namespace
}  // namespace sluice::detail::cuda
