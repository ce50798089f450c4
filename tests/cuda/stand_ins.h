#pragma once

#include <cstddef>

#include <functional>
#include "ops/cuda/compiler/compiler.h"
#include "ops/cuda/trial/testbed.h"

namespace sluice::detail::cuda {

/// Makes the simulated streams the process's GPUs. Sluice's own GPU kernels run there on the simulated
/// grid, and plain loops, of one launch each, stand in for cuDNN, cuBLASLt, CUB and copies between devices.
void use_simulated_grid();

/// It applies to the kernels that are planned from now on.
struct SimulatedLibraries {
  GpuIdentity identity;
  /// What cuDNN and cuBLASLt ask for, unless they are given a lower limit.
  std::size_t workspace = 100;
  /// So many of their first algorithms give a wrong result.
  int wrong_algorithms = 0;
  /// Otherwise the program fails at its end if a trial has.
  bool may_fail_trials = false;
  /// Stands in for NVRTC. Without it, fused kernels are interpreted.
  std::function<std::shared_ptr<const CompiledProgram>(const std::string& source)> compile{};
};
inline SimulatedLibraries simulated_libraries;

/// The parts of `use_simulated_grid` that concern recurrent layers and attention.
bool register_layer_stand_in();
bool register_attention_stand_in();

}  // namespace sluice::detail::cuda
