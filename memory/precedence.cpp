#include "memory/precedence.h"

#include <algorithm>

namespace sluice::detail {

Precedence::Precedence(const std::vector<PlanStep>& steps) : chain_(steps.size()), reach_(steps.size()) {
  constexpr std::size_t kMostChains = 128;
  std::vector<std::uint32_t> ends;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    std::vector<std::uint32_t>& reach = reach_[step];
    reach.resize(ends.size());
    for (const std::size_t earlier : steps[step].after) {
      std::ranges::transform(reach_[earlier], reach, reach.begin(), std::ranges::max);
    }
    // The step extends the first chain whose end it follows, or starts a new chain.
    const auto chain = static_cast<std::size_t>(
        std::ranges::mismatch(reach, ends, std::ranges::not_equal_to()).in1 - reach.begin());
    chain_[step] = chain;
    if (chain == kMostChains) continue;
    if (chain == ends.size()) {
      ends.emplace_back();
      reach.emplace_back();
    }
    ends[chain] = reach[chain] = static_cast<std::uint32_t>(step + 1);
  }
  chains_ = ends.size();
}

}  // namespace sluice::detail
