#include <sluice/autograd.h>
#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/expression/formula.h"

namespace sluice {

using detail::require;
using In = const Array&;

Array rotary(const Array& x, const Array& positions, const RotaryOptions& options, Where where) {
  return detail::composed("rotary", {x, positions}, where, [&] {
    const DType dtype = detail::require_floats({x});
    require(x.rank() > 0 && x.shape()[-1] % 2 == 0, "needs a last axis of even size, but got {}", x.shape());
    const Shape others = detail::axes_of(x.shape(), 0, x.rank() - 1);
    require(detail::broadcasts_to(positions.shape(), others), "the positions {} do not broadcast to {}",
            positions.shape(), others);
    require(options.base > 0, "the base must be positive, but is {}", options.base);
    const std::int64_t half = x.shape()[-1] / 2;
    const DType wide = promote_types(dtype, DType::float32);
    const Array frequencies =
        options.frequencies.defined()
            ? astype(detach(options.frequencies), wide)
            : 1 / power(options.base, astype(arange(half, {.device = x.device()}), wide) / half);
    require(frequencies.shape() == Shape{half}, "{} needs {} frequencies, but got {}", x.shape(), half,
            frequencies.shape());
    // A compiled function computes these tables once for all its layers.
    const Array angles =
        reshape(astype(detach(positions), wide), detail::joined(positions.shape(), {1, 1})) * frequencies;
    const Array signs = astype(reshape((2 * arange(2, {.device = x.device()})) - 1, {2, 1}), wide);
    const Array pairs = reshape(x, detail::joined(others, {2, half}));
    const auto turn = [](In own, In other, In cosine, In sine) { return (own * cosine) + (other * sine); };
    return reshape(
        astype(detail::one_pass("rotary", turn, pairs, flip(pairs, -2), cos(angles), sin(angles) * signs),
               dtype),
        x.shape());
  });
}

}  // namespace sluice
