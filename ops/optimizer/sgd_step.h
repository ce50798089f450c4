#pragma once

#include <cmath>

#include "ops/kernel/host_device.h"

namespace sluice::detail {

template <typename T>
struct SgdRuleOf {
  T momentum;
  T weight_decay;
  bool nesterov;

  template <typename To>
  [[nodiscard]] SgdRuleOf<To> as() const {
    return {static_cast<To>(momentum), static_cast<To>(weight_decay), nesterov};
  }
};
using SgdRule = SgdRuleOf<float>;

template <typename T>
struct SgdStateOf {
  T weight;
  T velocity;
};
using SgdState = SgdStateOf<float>;

/// These test for a finite value in a form that the compiler can vectorise.
SLUICE_HOST_DEVICE bool is_finite(float value) { return fabsf(value) <= 3.402823466e38F; }
SLUICE_HOST_DEVICE bool is_finite(double value) { return ::fabs(value) <= 1.7976931348623157e308; }

/// These flush tiny values to 0, or a decaying average would stick among subnormals, which are 100 times
/// slower.
SLUICE_HOST_DEVICE float flushed(float value) { return fabsf(value) < 0x1p-100F ? 0.0F : value; }
SLUICE_HOST_DEVICE double flushed(double value) { return ::fabs(value) < 0x1p-960 ? 0.0 : value; }

/// Applies MXNet's SGD formula, which keeps the learning rate inside the velocity. An element that would
/// become non-finite keeps its weight, and its velocity is reset to 0.
template <typename T>
SLUICE_HOST_DEVICE SgdStateOf<T> sgd_step(const SgdRuleOf<T>& rule, SgdStateOf<T> state, T gradient, T rate) {
  const T descent = rate * (gradient + (rule.weight_decay * state.weight));
  const T velocity = flushed((rule.momentum * state.velocity) - descent);
  const T change = rule.nesterov ? (rule.momentum * velocity) - descent : velocity;
  const bool moves = is_finite(state.weight + change);
  return {state.weight + (moves ? change : T{0}), moves ? velocity : T{0}};
}

}  // namespace sluice::detail
