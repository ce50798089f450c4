#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "memory/planner.h"

namespace sluice::detail {

/// Says in constant time whether one step must finish before another starts. The steps are covered by chains,
/// and each step records how far along every chain its ancestors reach. The chains are few, so that a wide
/// graph stays cheap; a step that fits no chain is reported to precede nothing.
class Precedence {
 public:
  explicit Precedence(const std::vector<PlanStep>& steps);

  [[nodiscard]] bool before(std::size_t first, std::size_t second) const {
    const std::vector<std::uint32_t>& reach = reach_[second];
    return first < second && chain_[first] < reach.size() && reach[chain_[first]] > first;
  }
  /// Returns whether the steps are totally ordered, so that only one can run at a time.
  [[nodiscard]] bool is_total() const { return chains_ <= 1; }

 private:
  std::vector<std::size_t> chain_;
  /// `reach_[step][chain]` is one more than the chain's last step that is `step` or an ancestor of it.
  std::vector<std::vector<std::uint32_t>> reach_;
  std::size_t chains_ = 0;
};

}  // namespace sluice::detail
