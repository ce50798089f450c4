// Imports the operators whose shapes depend on values. They wait for those, and so run only eagerly.
#include <sluice/autograd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "io/onnx/read/operators.h"
#include "ops/core/recorder.h"
#include "ops/detection/detection.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

Array vector_of(const Integers& values, const Call& x) {
  return array(values, {std::ssize(values)}, x.device());
}

/// Returns where an input that the operator `reads` is not 0, in row-major order.
Integers places_of_nonzeros(const Call& x, std::size_t input) {
  Integers places;
  for (int64_t place = 0; const double value : x.numbers(input)) {
    if (value != 0) places.push_back(place);
    ++place;
  }
  return places;
}

Array nonzero(const Call& x) {
  const Integers places = places_of_nonzeros(x, 0);
  const Shape shape = x[0].shape();
  Integers indices;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t stride = axes_of(shape, axis + 1, shape.rank()).size();
    for (const int64_t place : places) indices.push_back(place / stride % shape[axis]);
  }
  return array(indices, {shape.rank(), std::ssize(places)}, x.device());
}

Array compressed(const Call& x) {
  const Integers places = places_of_nonzeros(x, 1);
  return take(x.has("axis") ? x[0] : reshape(x[0], {x[0].size()}), vector_of(places, x),
              x.integer("axis", 0));
}

/// Returns integers that order as the elements do. All NaNs are equal, and come last.
Integers sort_keys(const Call& x) {
  if (!is_floating(x[0].dtype())) return x.integers(0);
  Integers keys;
  for (const double value : x.numbers(0)) {
    const auto magnitude = std::isnan(value) ? INT64_MAX : std::bit_cast<int64_t>(std::abs(value));
    keys.push_back(value < 0 ? -magnitude : magnitude);
  }
  return keys;
}

Arrays distinct(const Call& x) {
  const Array values = x.has("axis") ? x[0] : reshape(x[0], {x[0].size()});
  const int axis = checked_axis(values.shape(), x.integer("axis", 0));
  const int64_t size = values.shape()[axis];
  const int64_t stride = axes_of(values.shape(), axis + 1, values.rank()).size();
  require(values.size() > 0 || size <= kMostSteps, "it has more than the limit of {} empty slices",
          kMostSteps);
  std::vector<Integers> slices(size);
  for (int64_t place = 0; const int64_t key : sort_keys(x)) slices[place++ / stride % size].push_back(key);
  std::map<Integers, Integers> places;
  for (int64_t i = 0; i < size; ++i) places[std::move(slices[i])].push_back(i);
  std::vector<Integers> groups;
  for (auto& each : places) groups.push_back(std::move(each.second));
  if (!x.flag("sorted", true)) std::ranges::sort(groups);
  Integers firsts;
  Integers inverse(size);
  Integers counts;
  for (const Integers& group : groups) {
    for (const int64_t place : group) inverse[place] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  return {take(values, vector_of(firsts, x), axis), vector_of(firsts, x), vector_of(inverse, x),
          vector_of(counts, x)};
}

/// Returns the corners in float32, as ONNX Runtime has them, since an overlap may equal the threshold.
Array ordered_corners(const Array& boxes, bool is_centred) {
  const Arrays halves = split(astype(boxes, DType::float32), 2, -1);
  if (is_centred) return concatenate({halves[0] - (halves[1] / 2), halves[0] + (halves[1] / 2)}, -1);
  return concatenate({minimum(halves[0], halves[1]), maximum(halves[0], halves[1])}, -1);
}

/// Returns rows of the image, the class and the box.
Array unsuppressed(const Call& x) {
  const Shape shape = x[1].shape();
  require(shape.rank() == 3 && x[0].shape() == Shape{shape[0], shape[2], 4},
          "the boxes {} do not fit the scores {}", x[0].shape(), shape);
  const int64_t most = std::min(x.has_input(2) ? x.integer_input(2) : 0, shape[2]);
  const Nms suppression(std::max(x.scalar(3, 0), 0.0), false);
  const double least_score = x.scalar(4, -INFINITY);
  const RecordingScope at_once(nullptr);
  const NoGrad no_grad;
  const Array corners = ordered_corners(to_device(x.concrete(0), x.device()), x.flag("center_point_box"));
  const Array scores = to_device(x.concrete(1), x.device());
  const Array keys = where(scores > least_score, scores, -INFINITY);
  const Array candidates = sum(keys > least_score, -1);
  const int64_t longest = most > 0 && shape.size() > 0 ? max(candidates).item<int64_t>() : 0;
  if (longest == 0) return zeros({0, 3}, {DType::int64, x.device()});
  // Suppression costs the square of its boxes, so the worse ones are tried only if the better leave too few.
  for (int64_t count = std::min(2 * most, longest);; count = std::min(4 * count, longest)) {
    const auto [best, indices] = topk(keys, count);
    const Shape lines{shape[0] * shape[1], count};
    const Array boxes = take_along_axis(corners, reshape(indices, {shape[0], -1, 1}), 1);
    const Array kept =
        reshape(nms(suppression, reshape(boxes, joined(lines, {4})), zeros(lines, {DType::int64, x.device()}),
                    reshape(best > least_score, lines)),
                best.shape());
    if (any((sum(kept, -1) < most) & (candidates > count)).item<bool>()) continue;
    const Array places =
        arange(kept.size(), {.device = x.device()})(reshape(kept & (cumsum(kept, -1) <= most), {-1}));
    const Array line = floor_divide(places, count);
    return stack({floor_divide(line, shape[1]), line % shape[1], take(reshape(indices, {-1}), places)}, 1);
  }
}

}  // namespace

void add_selection(Operators& table) {
  table["NonZero"] = {single(nonzero), 1, slots(0)};
  table["Compress"] = {single(compressed), 2, slots(1)};
  table["Unique"] = {.run = distinct, .reads = slots(0), .outputs = 4};
  table["NonMaxSuppression"] = {single(unsuppressed), 2, slots(0, 1, 2, 3, 4)};
}

}  // namespace sluice::detail::onnx
