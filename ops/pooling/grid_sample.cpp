// Sampling at a grid is a weighted sum of gathers.
#include <sluice/ops.h>

#include <algorithm>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Holds a place along one axis, or in the flattened image, for each point of the grid.
struct Tap {
  Array place;
  Array weight;
  Array is_inside;
};

struct Sampler : GridSampleOptions {
  [[nodiscard]] Tap tap(Array place, const Array& weight, int64_t size) const {
    if (padding == Padding::border) place = clip(place, 0, size - 1);
    if (padding == Padding::reflection) {
      const int64_t period = std::max<int64_t>(2 * (align_corners ? size - 1 : size), 1);
      place = remainder(place, period);
      place = where(place < size, place, (align_corners ? period : period - 1) - place);
    }
    const Array is_inside = logical_and(place >= 0, place < size);
    return {astype(where(is_inside, place, 0), DType::int64), weight, is_inside};
  }

  /// The coordinates run from -1 to 1.
  [[nodiscard]] std::vector<Tap> taps(const Array& coordinates, int64_t size) const {
    Array place = align_corners ? (coordinates + 1) / 2 * (size - 1) : (((coordinates + 1) * size) - 1) / 2;
    if (padding == Padding::border) place = clip(place, -2, size + 1);  // an infinity has no fraction
    if (mode == Mode::nearest) return {tap(round(place), ones_like(place), size)};
    const Array below = floor(place);
    const Array share = place - below;
    if (mode == Mode::linear) return {tap(below, 1 - share, size), tap(below + 1, share, size)};
    constexpr double kSlope = -0.75;  // of Keys's cubic kernel at distance 1
    const auto near = [](const Array& d) { return ((((kSlope + 2) * d) - (kSlope + 3)) * square(d)) + 1; };
    const auto far = [](const Array& d) { return kSlope * (d - 1) * square(d - 2); };
    return {tap(below - 1, far(share + 1), size), tap(below, near(share), size),
            tap(below + 1, near(1 - share), size), tap(below + 2, far(2 - share), size)};
  }
};

Array sampled(const Array& x, const Array& places, const Sampler& sampler) {
  const DType wide = promote_types(require_floats({x, places}), DType::float32);
  const Shape shape = x.shape();
  const int axes = shape.rank() - 2;
  require(axes >= 1 && axes <= 3 && places.rank() == shape.rank() && places.shape()[-1] == axes &&
              places.shape()[0] == shape[0],
          "the grid {} does not fit the input {}, which may have up to 3 spatial axes", places.shape(),
          shape);
  require(axes_of(shape, 2, shape.rank()).size() > 0, "the input {} has no pixels", shape);
  const Shape points = axes_of(places.shape(), 1, axes + 1);
  const Array grid = reshape(astype(places, wide), {shape[0], 1, points.size(), axes});
  std::vector<Tap> corners = sampler.taps(take(grid, axes - 1, -1), shape[2]);
  for (int axis = 1; axis < axes; ++axis) {
    const int64_t size = shape[axis + 2];
    std::vector<Tap> more;
    for (const Tap& tap : sampler.taps(take(grid, axes - 1 - axis, -1), size)) {
      for (const Tap& each : corners)
        more.push_back({(each.place * size) + tap.place, each.weight * tap.weight,
                        logical_and(each.is_inside, tap.is_inside)});
    }
    corners = std::move(more);
  }
  const Array pixels = reshape(astype(x, wide), {shape[0], shape[1], axes_of(shape, 2, shape.rank()).size()});
  Array total;
  for (const auto& [place, weight, is_inside] : corners) {
    const Array values = take_along_axis(pixels, broadcast_to(place, {shape[0], shape[1], points.size()}), 2);
    const Array part = where(is_inside, values, 0) * weight;  // a NaN coordinate shows
    total = total.defined() ? total + part : part;
  }
  return astype(reshape(total, joined({shape[0], shape[1]}, points)), x.dtype());
}

}  // namespace

}  // namespace sluice::detail

namespace sluice {

Array grid_sample(const Array& x, const Array& grid, const GridSampleOptions& options, Where where) {
  return detail::composed("grid_sample", {x, grid}, where,
                          [&] { return detail::sampled(x, grid, {options}); });
}

}  // namespace sluice
