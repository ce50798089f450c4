#include "graph/optim/skipped_steps.h"

#include <fmt/format.h>
#include <sluice/ops.h>

#include <algorithm>
#include <utility>

#include "engine/scheduler/parallel.h"
#include "ops/core/call_settings.h"
#include "ops/core/recorder.h"

namespace sluice::detail {

SkippedSteps::SkippedSteps(Device device, int most_in_a_row)
    : counts_(zeros({2}, {.dtype = DType::int64, .device = device})), most_in_a_row_(most_in_a_row) {}

Array SkippedSteps::total(Where where) const { return reshape(slice(counts_, 0, {0, 1}, where), {}, where); }

void SkippedSteps::check(Where where) {
  constexpr std::int64_t kPeriod = 16;
  if (most_in_a_row_ == 0 || ++steps_ % kPeriod != 0 || thread_role().in_node) return;
  const RecordingScope at_once(nullptr);
  const NoImplicitConversions placed;
  const Array earlier = std::exchange(snapshot_, copy(counts_, where));
  if (!earlier.defined()) return;
  const std::vector<std::int64_t> counts = earlier.to_vector<std::int64_t>(where);
  if (std::min(counts[1], counts[0] - reported_) < most_in_a_row_) return;
  reported_ = counts[0];
  throw Error(
      fmt::format("{} steps in a row were skipped, as their losses or gradients were not finite, so "
                  "nothing is being learned; check the data, or lower the learning rate; "
                  "SLUICE_DETECT_NANS=1 finds the source of a NaN",
                  counts[1]));
}

}  // namespace sluice::detail
