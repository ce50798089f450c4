// The CPU's linear algebra and Fourier transforms come from OpenBLAS and Eigen. They are in a module, so that
// other programs neither build nor load them.
#pragma once

#include <memory>

#include "ops/fft/fourier.h"
#include "ops/kernel/kernel.h"
#include "ops/linalg/solver.h"

namespace sluice::detail {

struct ScienceModule {
  std::unique_ptr<Solver> (*plan_solver)(const SolverProblem& problem);
  std::unique_ptr<Kernel> (*plan_fourier)(const Fourier& op, const KernelRequest& request);
};

/// Loads the module at the first call. Throws if it is missing.
const ScienceModule& science_module();

// These are defined in the module.

std::unique_ptr<Solver> plan_with_lapack(const SolverProblem& problem);
std::unique_ptr<Kernel> plan_with_eigen(const Fourier& op, const KernelRequest& request);

}  // namespace sluice::detail
