#include "ops/cpu/on_cpu.h"
#include "ops/linalg/kernels.h"
#include "ops/science/module.h"

namespace sluice::detail {
namespace {

struct OnLapack : OnCpu {
  static std::unique_ptr<Solver> plan(const SolverProblem& problem) {
    return science_module().plan_solver(problem);
  }

  /// One thread takes a whole matrix. It goes through bands of rows, since most bodies transpose.
  template <typename Body>
  static void each_entry(const KernelCall& /*call*/, std::int64_t count, std::int64_t rows,
                         std::int64_t columns, const Body& body) {
    constexpr std::int64_t kBand = 8;
    parallel_for(count, grain_for(rows * columns), [&](std::int64_t begin, std::int64_t end) {
      const Body own = body;
      for (std::int64_t matrix = begin; matrix < end; ++matrix) {
        for (std::int64_t first = 0; first < rows; first += kBand) {
          const std::int64_t last = std::min(rows, first + kBand);
          for (std::int64_t column = 0; column < columns; ++column) {
            for (std::int64_t row = first; row < last; ++row) own(matrix, row, column);
          }
        }
      }
    });
  }
};

const bool linalg_registered = register_linalg_kernels<OnLapack>();

}  // namespace

std::string explain_status(const Fault& fault, Routine routine, const Shape& batch) {
  const auto code = static_cast<std::int64_t>(fault.value);
  const std::int64_t info = code % MatrixStatus::kInfos;
  Shape place = batch;
  std::int64_t rest = code / MatrixStatus::kInfos;
  for (int axis = batch.rank(); axis-- > 0; rest /= batch[axis]) place[axis] = rest % batch[axis];
  const std::string matrix = batch.rank() == 0 ? "the matrix" : fmt::format("the matrix at {}", place);
  if (info == 0) return matrix + " holds NaN or infinity";
  if (routine == Routine::getrf)
    return fmt::format("{} is singular, as column {} has no pivot; lstsq and pinv take any rank", matrix,
                       info - 1);
  if (routine == Routine::trsm)
    return fmt::format("{} is singular, as the diagonal of its triangle is 0 in row {}", matrix, info - 1);
  if (routine == Routine::potrf)
    return fmt::format(
        "{} is not positive definite, as its leading minor of order {} is not positive; cholesky_ex gives "
        "NaN instead",
        matrix, info);
  return "the iteration did not converge for " + matrix;
}

}  // namespace sluice::detail
