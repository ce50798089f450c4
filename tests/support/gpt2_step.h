// Plans a training step of GPT-2 124M on the simulated GPU, which computes nothing and touches no memory.
#pragma once

#include <sluice/sluice.h>

#include "ops/cuda/trial/trial.h"
#include "samples/models/gpt.h"
#include "tests/cuda/simulated_grid.h"
#include "tests/cuda/stand_ins.h"

namespace sluice::testing {

struct StepCost {
  std::size_t launches;
  std::size_t branch_launches;
  std::size_t arena;
};

/// From this call on, the process's GPUs only count launches.
inline void only_count_launches() {
  detail::cuda::use_simulated_grid();
  detail::cuda::skips_work = true;
  detail::cuda::skip_trials();
  simulated_gpu().set_delays(1, {});
  simulated_gpu().leave_memory_untouched();
  set_default_device(gpu());
}

/// The step takes 16 sequences of 1,024 tokens in bfloat16, with AdamW and clipping.
inline StepCost gpt2_step_cost() {
  models::Gpt model(50257, 1024, {.layers = 12, .width = 768, .heads = 12});
  optim::AdamW adam(model.parameters(), {}, {.clip_norm = 1});
  const auto step = compile(
      [&](const Array& tokens, const Array& next) {
        const MixedPrecision mixed(DType::bfloat16);
        const Array loss = model.loss(tokens, next);
        adam.minimize(loss);
        return detach(loss);
      },
      {.replay = false});
  const Array tokens = zeros({16, 1024}, {.dtype = DType::int64});
  const auto& counters = simulated_gpu().counters();
  StepCost cost{};
  for (int run = 0; run < 3; ++run) {
    cost = {counters.launches, counters.branch_launches, 0};
    step(tokens, tokens);
    wait_all();
  }
  return {counters.launches - cost.launches, counters.branch_launches - cost.branch_launches,
          step.memory_plan().arena};
}

}  // namespace sluice::testing
