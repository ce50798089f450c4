// Imports the operators whose shapes depend on values. They choose on the host, and so run only eagerly.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "io/onnx/read/operators.h"
#include "ops/detection/overlap.h"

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

/// Holds a box's corners in float32, as ONNX Runtime does, since an overlap may equal the threshold.
struct Box {
  Box(std::span<const double> numbers, bool is_centred) {
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const auto first = static_cast<float>(numbers[axis]);
      const auto second = static_cast<float>(numbers[axis + 2]);
      corners[axis] = is_centred ? first - (second / 2) : std::min(first, second);
      corners[axis + 2] = is_centred ? first + (second / 2) : std::max(first, second);
    }
  }

  [[nodiscard]] bool overlaps(const Box& other, double threshold) const {
    return box_iou(corners.data(), other.corners.data()) > std::max(threshold, 0.0);
  }

  std::array<float, 4> corners{};
};

/// Returns rows of the image, the class and the box.
Array unsuppressed(const Call& x) {
  const Shape shape = x[1].shape();
  require(shape.rank() == 3 && x[0].shape() == Shape{shape[0], shape[2], 4},
          "the boxes {} do not fit the scores {}", x[0].shape(), shape);
  const std::vector<double> corners = x.numbers(0);
  const std::vector<double> all_scores = x.numbers(1);
  const int64_t most = x.has_input(2) ? x.integer_input(2) : 0;
  const double threshold = x.scalar(3, 0);
  const double least_score = x.scalar(4, -INFINITY);
  const bool is_centred = x.flag("center_point_box");
  Integers rows;
  for (int64_t line = 0; line < shape[0] * shape[1] && shape[2] > 0; ++line) {
    const int64_t image = line / shape[1];
    const auto scores = std::span(all_scores).subspan(line * shape[2], shape[2]);
    Integers candidates;
    for (int64_t i = 0; i < shape[2]; ++i) {
      if (scores[i] > least_score) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, std::greater(), [&](int64_t i) { return scores[i]; });
    std::vector<Box> kept;
    for (const int64_t i : candidates) {
      if (std::ssize(kept) >= most) break;
      const Box box({&corners[((image * shape[2]) + i) * 4], 4}, is_centred);
      if (std::ranges::any_of(kept, [&](const Box& each) { return box.overlaps(each, threshold); })) continue;
      kept.push_back(box);
      rows.insert(rows.end(), {image, line % shape[1], i});
    }
  }
  return array(rows, {std::ssize(rows) / 3, 3}, x.device());
}

}  // namespace

void add_selection(Operators& table) {
  table["NonZero"] = {single(nonzero), 1, slots(0)};
  table["Compress"] = {single(compressed), 2, slots(1)};
  table["Unique"] = {.run = distinct, .reads = slots(0), .outputs = 4};
  table["NonMaxSuppression"] = {single(unsuppressed), 2, slots(0, 1, 2, 3, 4)};
}

}  // namespace sluice::detail::onnx
