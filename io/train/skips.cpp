#include "io/train/skips.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace sluice::training::detail {

SkipWatch::SkipWatch(const Run& run) : run_(run), scales_loss_(run.options.precision == DType::float16) {
  for (const optim::Optimizer& optimizer : run.task.optimizers) {
    const auto count = optimizer.skipped_steps().item<std::int64_t>();
    skipped_.push_back({.at_start = count, .at_last_log = count});
  }
}

void SkipWatch::log(std::int64_t epoch, std::int64_t steps) {
  const std::int64_t recent = steps - std::exchange(steps_, steps);
  for (std::size_t i = 0; i < skipped_.size(); ++i) {
    const auto total = run_.task.optimizers[i].skipped_steps().item<std::int64_t>();
    const std::int64_t skipped = total - std::exchange(skipped_[i].at_last_log, total);
    if (skipped == 0) continue;
    const std::string line =
        fmt::format("{}Skipped {} of {} steps{}, whose gradients were not finite",
                    run_.options.log == LogStyle::mxnet ? fmt::format("Epoch[{}] ", epoch) : "", skipped,
                    recent, skipped_.size() > 1 ? fmt::format(" of optimiser {}", i) : "");
    scales_loss_ ? run_.console.log(line + "; the loss scale is lowered") : run_.console.warn(line);
  }
}

void SkipWatch::check_learned(bool is_resumed) const {
  // A resumed run that has already learned may spend its last few steps lowering the loss scale.
  constexpr std::int64_t kFewSteps = 4;
  if (steps_ <= (is_resumed && scales_loss_ ? kFewSteps : 0)) return;
  if (std::ranges::all_of(
          skipped_, [&](const Counts& counts) { return counts.at_last_log - counts.at_start < steps_; }))
    return;
  throw Error(
      fmt::format("every step was skipped ({} in all), as the gradients were not finite, so nothing "
                  "was learned; {}",
                  steps_,
                  scales_loss_ ? "float16 needs more steps to find its loss scale, or try bfloat16"
                               : "check the data and its normalisation"));
}

}  // namespace sluice::training::detail
