#pragma once

namespace sluice::testing {

/// Installs the simulated GPUs, with kernels that run the CPU's on their streams.
void simulate_gpu_kernels();

}  // namespace sluice::testing
