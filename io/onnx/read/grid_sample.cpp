// Imports GridSample, as a weighted sum of gathers.
#include <algorithm>

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// Holds a place along one axis, or in the flattened image, for each point of the grid.
struct Tap {
  Array place;
  Array weight;
  Array is_inside;
};

struct Sampler {
  explicit Sampler(const NodeView& node)
      : mode(node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding(node.choice("padding_mode", {"zeros", "border", "reflection"})),
        aligns_corners(node.flag("align_corners")) {}

  [[nodiscard]] Tap tap(Array place, const Array& weight, int64_t size) const {
    if (padding == "border") place = clip(place, 0, size - 1);
    if (padding == "reflection") {
      const int64_t period = std::max<int64_t>(2 * (aligns_corners ? size - 1 : size), 1);
      place = remainder(place, period);
      place = where(place < size, place, (aligns_corners ? period : period - 1) - place);
    }
    const Array is_inside = logical_and(place >= 0, place < size);
    return {astype(where(is_inside, place, 0), DType::int64), weight, is_inside};
  }

  /// The coordinates run from -1 to 1.
  [[nodiscard]] std::vector<Tap> taps(const Array& coordinates, int64_t size) const {
    const Array place =
        aligns_corners ? (coordinates + 1) / 2 * (size - 1) : (((coordinates + 1) * size) - 1) / 2;
    if (mode == "nearest") return {tap(round(place), ones_like(place), size)};
    const Array below = floor(place);
    const Array share = place - below;
    if (mode.ends_with("linear")) return {tap(below, 1 - share, size), tap(below + 1, share, size)};
    constexpr double kSlope = -0.75;  // of Keys's cubic kernel at distance 1
    const auto near = [](const Array& d) { return ((((kSlope + 2) * d) - (kSlope + 3)) * square(d)) + 1; };
    const auto far = [](const Array& d) { return kSlope * (d - 1) * square(d - 2); };
    return {tap(below - 1, far(share + 1), size), tap(below, near(share), size),
            tap(below + 1, near(1 - share), size), tap(below + 2, far(2 - share), size)};
  }

  std::string mode;
  std::string padding;
  bool aligns_corners;
};

Array sampled(const Call& x) {
  const Shape shape = x[0].shape();
  const int axes = shape.rank() - 2;
  require(axes >= 1 && axes <= 3 && x[1].rank() == shape.rank() && x[1].shape()[-1] == axes &&
              x[1].shape()[0] == shape[0],
          "the grid {} does not fit the input {}, which may have up to 3 spatial axes", x[1].shape(), shape);
  const Sampler sampler(x);
  const Shape points = axes_of(x[1].shape(), 1, axes + 1);
  const Array grid = reshape(to_compute_dtype(x[1]), {shape[0], 1, points.size(), axes});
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
  const Array pixels =
      reshape(to_compute_dtype(x[0]), {shape[0], shape[1], axes_of(shape, 2, shape.rank()).size()});
  Array total;
  for (const auto& [place, weight, is_inside] : corners) {
    const Array values = take_along_axis(pixels, broadcast_to(place, {shape[0], shape[1], points.size()}), 2);
    const Array part = where(is_inside, values * weight, 0);
    total = total.defined() ? total + part : part;
  }
  return astype(reshape(total, joined({shape[0], shape[1]}, points)), x[0].dtype());
}

}  // namespace

void add_grid_sample(Operators& table) {
  table["GridSample"] = {
      .run = single(sampled), .inputs = 2, .check = [](const NodeView& node) { return Sampler(node); }};
}

}  // namespace sluice::detail::onnx
