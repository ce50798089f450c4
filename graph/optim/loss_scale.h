#pragma once

#include <sluice/array.h>

namespace sluice::detail {

/// Adapts the loss scale to the gradients' range. The scale lives on a device, so the host never waits.
class DynamicScale {
 public:
  explicit DynamicScale(Device device);

  [[nodiscard]] const Array& value() const { return value_; }
  [[nodiscard]] const Array& good_steps() const { return good_steps_; }
  /// Updates the scale after a step. `factor` is NaN if the step was skipped.
  void adapt(const Array& factor);

 private:
  Array value_;
  Array good_steps_;
};

/// Publishes the loss scale of the backward pass to this thread's gradient rules. Only a rule that ignores
/// its incoming gradient needs the scale.
class ActiveLossScale {
 public:
  /// `scale` is a scalar, or an undefined array if the loss is not scaled.
  explicit ActiveLossScale(Array scale);
  ~ActiveLossScale();
  ActiveLossScale(const ActiveLossScale&) = delete;
  ActiveLossScale& operator=(const ActiveLossScale&) = delete;

  [[nodiscard]] static Array current();

 private:
  Array scale_;
  const Array* before_;
};

/// Returns whether a gradient of `loss` passes through float16.
bool came_through_float16(const Array& loss);

}  // namespace sluice::detail
