// These activations are built from other element-wise operators.
#include <sluice/ops/activation.h>
#include <sluice/ops/movement.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/expression/formula.h"

namespace sluice {

using detail::composite_call;
using detail::one_pass;
using In = const Array&;

namespace {

struct Leaky {
  Array operator()(In x, In slope) const { return (minimum(x, 0) * slope) + relu(x); }
  static std::vector<Array> slopes(In x, In slope) { return {where(x > 0, 1, slope), minimum(x, 0)}; }
};

struct HardSigmoid {
  Array operator()(In x) const { return relu(6 - relu(3 - x)) / 6; }
  static std::vector<Array> slopes(In x) { return {astype(abs(x) < 3, x.dtype()) * (1.0 / 6)}; }
};

}  // namespace

Array leaky_relu(const Array& x, double slope, Where where) {
  return composite_call("leaky_relu", {x}, {{"slope", slope}}, where,
                        [&] { return one_pass("leaky_relu", Leaky(), x, slope); });
}

Array prelu(const Array& x, const Array& slopes, Where where) {
  return composite_call("prelu", {x, slopes}, {}, where, [&] {
    const bool shared = slopes.size() == 1;
    detail::require(shared || (x.rank() >= 2 && slopes.shape() == Shape{x.shape()[1]}),
                    "needs one slope, or one for each channel of {}, but got {}", x.shape(), slopes.shape());
    const Shape spread = shared ? Shape{} : detail::along_axis(slopes.size(), 1, x.rank());
    const DType own = detail::require_floats({x});
    const DType dtype = slopes.dtype() == DType::float64 ? DType::float64 : own;  // 16 bits stay 16 bits
    return one_pass("prelu", Leaky(), x, astype(reshape(slopes, spread), dtype));
  });
}

Array elu(const Array& x, double alpha, Where where) {
  return composite_call("elu", {x}, {{"alpha", alpha}}, where, [&] {
    return one_pass("elu", [](In z, In scale) { return (expm1(minimum(z, 0)) * scale) + relu(z); }, x, alpha);
  });
}

Array silu(const Array& x, Where where) {
  return composite_call("silu", {x}, {}, where,
                        [&] { return one_pass("silu", [](In z) { return sigmoid(z) * z; }, x); });
}

Array gelu_tanh(const Array& x, Where where) {
  // This equals the usual form, but does not cancel for negative x.
  constexpr double kSlope = 2 * 0.7978845608028654;
  const auto body = [](In z) { return z * sigmoid(z * ((square(z) * (kSlope * 0.044715)) + kSlope)); };
  return detail::composed("gelu_tanh", {x}, where, [&] { return one_pass("gelu_tanh", body, x); });
}

Array swiglu(const Array& gate, const Array& x, Where where) {
  return detail::composed("swiglu", {gate, x}, where, [&] {
    return one_pass("swiglu", [](In z, In y) { return sigmoid(z) * z * y; }, gate, x);
  });
}

Array softplus(const Array& x, Where where) {
  const auto body = [](In z) {
    // Both terms treat 0 as negative, so all derivatives at 0 match log(1 + eˣ). With `abs` they would not.
    const Array positive = relu(z);
    return positive + log1p(exp(minimum(z, 0) - positive));
  };
  return composite_call("softplus", {x}, {}, where, [&] { return one_pass("softplus", body, x); });
}

Array hard_sigmoid(const Array& x, Where where) {
  return composite_call("hard_sigmoid", {x}, {}, where,
                        [&] { return one_pass("hard_sigmoid", HardSigmoid(), x); });
}

}  // namespace sluice
