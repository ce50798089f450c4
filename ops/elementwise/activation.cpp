// These activations are built from other element-wise operators.
#include <sluice/ops/activation.h>
#include <sluice/ops/movement.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"

namespace sluice {

using detail::composite_call;

Array leaky_relu(const Array& x, double slope, Where where) {
  return composite_call("leaky_relu", {x}, {{"slope", slope}}, where,
                        [&] { return (minimum(x, 0) * slope) + relu(x); });
}

Array prelu(const Array& x, const Array& slopes, Where where) {
  return composite_call("prelu", {x, slopes}, {}, where, [&] {
    const bool shared = slopes.size() == 1;
    detail::require(shared || (x.rank() >= 2 && slopes.shape() == Shape{x.shape()[1]}),
                    "needs one slope, or one for each channel of {}, but got {}", x.shape(), slopes.shape());
    const Shape spread = shared ? Shape{} : detail::along_axis(slopes.size(), 1, x.rank());
    const DType dtype = detail::require_floats({x});
    return (minimum(x, 0) * astype(reshape(slopes, spread), dtype)) + relu(x);
  });
}

Array elu(const Array& x, double alpha, Where where) {
  return composite_call("elu", {x}, {{"alpha", alpha}}, where,
                        [&] { return (expm1(minimum(x, 0)) * alpha) + relu(x); });
}

Array silu(const Array& x, Where where) {
  return composite_call("silu", {x}, {}, where, [&] { return sigmoid(x) * x; });
}

Array softplus(const Array& x, Where where) {
  return composite_call("softplus", {x}, {}, where, [&] {
    const Array real = is_floating(x.dtype()) ? x : astype(x, DType::float32);
    // Both terms treat 0 as negative, so all derivatives at 0 match log(1 + eˣ). With `abs` they would not.
    const Array positive = relu(real);
    return positive + log1p(exp(minimum(real, 0) - positive));
  });
}

Array hard_sigmoid(const Array& x, Where where) {
  return composite_call("hard_sigmoid", {x}, {}, where, [&] {
    // Using `relu` makes the gradient 0 at both corners.
    const Array y = relu(6 - relu(3 - astype(x, promote_types(x.dtype(), DType::float32)))) / 6;
    return is_floating(x.dtype()) ? astype(y, x.dtype()) : y;
  });
}

}  // namespace sluice
