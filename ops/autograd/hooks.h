// Gradient hooks belong to tape nodes, and the backward pass calls them as ordinary code, so they are traced
// like any other.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ops/core/recorder.h"
#include "ops/core/tape.h"

namespace sluice::detail {

struct GradientHook {
  /// Returns the gradient that goes on, which is `gradient` itself if the function only looked at it. If
  /// `scale` is defined, the gradient has been multiplied by that scalar, which the function does not see.
  /// With `keeps_overflow`, elements that are not finite go on as they are, for the loss scale to notice.
  [[nodiscard]] Array apply_to(const Array& gradient, const Array& scale, bool keeps_overflow) const;

  /// The hook is on this output of its node.
  std::uint32_t output;
  std::function<Array(const Array&)> function;
  Where where;
};

/// Returns the node's hooks, oldest first. Any thread may add or remove one meanwhile.
std::vector<std::shared_ptr<const GradientHook>> hooks_of(const TapeNode& node);

/// Returns a switch that flips when any parameter next gains or loses a hook.
std::shared_ptr<const Switch> parameter_hooks_switch();

}  // namespace sluice::detail
