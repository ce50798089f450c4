#include "train/skips.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace sluice::training {

void SkipWatch::log(std::int64_t epoch, std::int64_t steps) {
  const std::int64_t recent = steps - std::exchange(steps_, steps);
  for (std::size_t i = 0; i < optimizers_.size(); ++i) {
    const auto total = optimizers_[i].skipped_steps().item<std::int64_t>();
    const std::int64_t skipped = total - std::exchange(skipped_[i], total);
    if (skipped == 0) continue;
    const std::string line =
        fmt::format("Epoch[{}] Skipped {} of {} steps{}, whose gradients were not finite", epoch, skipped,
                    recent, optimizers_.size() > 1 ? fmt::format(" of optimiser {}", i) : "");
    scales_loss_ ? console_.log(line + "; the loss scale is lowered") : console_.warn(line);
  }
}

void SkipWatch::check_learned(bool is_resumed) const {
  // A resumed run that has already learned may spend its last few steps lowering the loss scale.
  constexpr std::int64_t kFewSteps = 4;
  if (steps_ <= (is_resumed && scales_loss_ ? kFewSteps : 0)) return;
  if (std::ranges::all_of(skipped_, [&](std::int64_t skipped) { return skipped < steps_; })) return;
  throw Error(
      fmt::format("every step was skipped ({} in all), as the gradients were not finite, so nothing "
                  "was learned; {}",
                  steps_,
                  scales_loss_ ? "float16 needs more steps to find its loss scale, or try bfloat16"
                               : "check the data and its normalisation"));
}

}  // namespace sluice::training
