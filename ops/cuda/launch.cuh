#pragma once

#include "ops/cuda/launch.h"

#include "ops/cuda/block.cuh"

namespace sluice::detail::cuda {

template <typename Program>
void Launcher<Program>::launch(Stream& stream, std::int64_t blocks, const Program& program) {
  if constexpr (Staged<Program>) {
    const auto launcher = program.stages > 1 ? launch_cooperatively : launch_function;
    launcher(stream, reinterpret_cast<const void*>(&run_stages<Program>), blocks, &program);
  } else {
    launch_function(stream, reinterpret_cast<const void*>(&run_program<Program>), blocks, &program);
  }
}

}  // namespace sluice::detail::cuda
