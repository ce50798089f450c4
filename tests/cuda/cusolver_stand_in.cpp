// Stands in for cuSOLVER with LAPACK, and keeps the ways in which cuSOLVER's SVD differs.
#include <cstring>
#include <stdexcept>
#include <vector>

#include "ops/science/module.h"
#include "tests/cuda/simulated_grid.h"

namespace sluice::detail::cuda {
namespace {

class CusolverStandIn final : public Solver {
 public:
  explicit CusolverStandIn(SolverProblem given)
      : Solver(given),
        gives_v_(given.routine == Routine::gesvd && given.vectors != Vectors::none && given.count > 1) {
    if (given.routine == Routine::gesvd && given.rows < given.columns)
      throw std::logic_error("cuSOLVER's gesvd takes no wide matrix");
    if (gives_v_) given.vectors = Vectors::full;
    lapack_ = science_module().plan_solver(given);
    workspace = lapack_->workspace;
    if (!gives_v_) return;
    u = lapack_->u;
    vt = {lapack_->vt.matrix, given.columns, 1};
  }

  void run(const SolverCall& call) const override {
    testing::enqueue(*call.stream, [this, call] {
      if (skips_work) return;
      lapack_->run(call);
      if (gives_v_) transpose(static_cast<std::byte*>(call.vt));
    });
  }

 private:
  void transpose(std::byte* matrices) const {
    const std::size_t bytes = size_of(problem.dtype);
    const std::int64_t n = problem.columns;
    const std::vector<std::byte> before(matrices, matrices + (problem.count * n * n * bytes));
    for (std::int64_t to = 0; to < problem.count * n * n; ++to) {
      const std::int64_t from = (to / (n * n) * n * n) + (to % n * n) + (to / n % n);
      std::memcpy(matrices + (to * bytes), &before[from * bytes], bytes);
    }
  }

  /// The batched SVD gives all of U, and V in place of its transpose.
  bool gives_v_;
  std::unique_ptr<Solver> lapack_;
};

}  // namespace

std::unique_ptr<Solver> plan_solver(const SolverProblem& problem) {
  return std::make_unique<CusolverStandIn>(problem);
}

}  // namespace sluice::detail::cuda
