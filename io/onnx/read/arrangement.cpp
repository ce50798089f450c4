// Imports the operators that create, rearrange and sort arrays.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "io/onnx/read/operators.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

Shape shape_from(const Call& x, std::size_t index) {
  const Shape shape(x.integers(index));
  check_shape(shape);
  return shape;
}

Array shape_of(const Call& x) {
  const int rank = x[0].rank();
  const auto bound = [&](int given) { return std::clamp(given < 0 ? given + rank : given, 0, rank); };
  const int start = bound(x.integer("start", 0));
  const Shape part = axes_of(x[0].shape(), start, std::max(start, bound(x.integer("end", rank))));
  return array(std::span(part.begin(), part.end()), {part.rank()}, x.device());
}

Array size_of_input(const Call& x) {
  const int64_t size = x[0].size();
  return array(std::span(&size, 1), {}, x.device());
}

Array reshaped(const Call& x) {
  Shape shape(x.integers(1));
  for (int axis = 0; axis < shape.rank() && !x.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = x[0].shape()[axis];
  }
  return reshape(x[0], shape);
}

Array flattened(const Call& x) {
  const Shape shape = x[0].shape();
  const int given = x.integer("axis", 1);
  const int axis = given == shape.rank() ? given : checked_axis(shape, given);
  return reshape(x[0], {axes_of(shape, 0, axis).size(), axes_of(shape, axis, shape.rank()).size()});
}

/// Returns the axes as non-negative indices in ascending order.
std::vector<int> sorted_axes(const Integers& given, int rank) {
  std::vector<int> axes = narrowed(given);
  for (int& axis : axes) {
    require(axis >= -rank, "its axis {} does not exist among {}", axis, rank);
    axis += axis < 0 ? rank : 0;
  }
  std::ranges::sort(axes);
  return axes;
}

Array unsqueezed(const Call& x) {
  const Integers given = x.list(1, "axes");
  Array y = x[0];
  for (const int axis : sorted_axes(given, y.rank() + static_cast<int>(given.size())))
    y = expand_dims(y, axis);
  return y;
}

Array squeezed(const Call& x) {
  Array y = x[0];
  const std::vector<int> axes = sorted_axes(x.list(1, "axes"), y.rank());
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) y = squeeze(y, *axis);
  for (int axis = y.rank() - 1; axes.empty() && axis >= 0; --axis) {
    if (y.shape()[axis] == 1) y = squeeze(y, axis);
  }
  return y;
}

Array expanded(const Call& x) {
  const Shape shape = broadcast_shapes(x[0].shape(), shape_from(x, 1));
  return shape == x[0].shape() ? x[0] : broadcast_to(x[0], shape);
}

/// Returns `axes`, or the first `count` axes if none are given.
Integers axes_or_first(Integers axes, std::size_t count) {
  if (!axes.empty()) return axes;
  axes.resize(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Array sliced(const Call& x) {
  const Integers starts = x.list(1, "starts");
  const Integers ends = x.list(2, "ends");
  const Integers axes = axes_or_first(x.list(3, "axes"), starts.size());
  const Integers steps = x.has_input(4) ? x.integers(4) : Integers(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends, axes and steps differ in number");
  std::vector<Slice> slices(x[0].rank());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const int axis = checked_axis(x[0].shape(), narrowed(axes[i]));
    const int64_t size = std::max<int64_t>(x[0].shape()[axis], 1);
    slices[axis] = {std::max(starts[i], -size), ends[i], std::clamp(steps[i], -size, size)};
  }
  return slice(x[0], slices);
}

Arrays parts_of(const Call& x) {
  const int axis = x.integer("axis", 0);
  Integers sizes = x.list(1, "split");
  if (sizes.empty()) {
    const auto count = static_cast<int64_t>(x.outputs());
    const int64_t whole = x[0].shape()[axis];
    const int64_t each = divide_up(whole, count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp<int64_t>(whole - (i * each), 0, each));
  }
  return split_sizes(x[0], sizes, axis);
}

/// Returns whether an int64 may have been rounded on its way into this double.
bool is_inexact(double number) { return std::abs(number) >= 0x1p53; }

PadMode pad_mode(const NodeView& node) {
  const std::string mode = node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  return mode == "constant" ? PadMode::constant
         : mode == "edge"   ? PadMode::edge
         : mode == "wrap"   ? PadMode::wrap
                            : PadMode::reflect;
}

/// Implements Pad. A negative width crops before padding, or after it if cropping would leave nothing.
Array padded(const Call& x) {
  const std::vector<int> pads = narrowed(x.list(1, "pads"));
  const Integers axes = axes_or_first(x.integers(3), x[0].rank());
  require(pads.size() == 2 * axes.size(), "it has {} pads for {} axes", pads.size(), axes.size());
  std::vector<PadWidth> widths(x[0].rank());
  std::vector<std::pair<int, Slice>> late_crops;
  Array y = x[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = checked_axis(y.shape(), narrowed(axes[i]));
    const int64_t size = y.shape()[axis];
    const int64_t before = pads[i];
    const int64_t after = pads[axes.size() + i];
    require(size + before + after >= 0, "its pads {} and {} crop more than axis {} of {} has", before, after,
            axis, x[0].shape());
    widths[axis] = {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)};
    if (before >= 0 && after >= 0) continue;
    const int64_t start = widths[axis].before - before;
    const int64_t stop = size + after - widths[axis].after;
    if (start < stop) {
      y = slice(y, axis, {start, stop});
    } else {
      late_crops.emplace_back(axis, Slice{start, start + size + before + after});
    }
  }
  const double value = x.scalar(2, x.number("value", 0));
  if (y.dtype() == DType::int64 && pad_mode(x) == PadMode::constant && is_inexact(value)) {
    const int64_t whole = x.integer_input(2);
    y = pad(y - whole, widths) + whole;
  } else {
    y = pad(y, widths, {pad_mode(x), value});
  }
  for (const auto& [axis, kept] : late_crops) y = slice(y, axis, kept);
  return y;
}

Arrays top(const Call& x) {
  const TopK best = topk(x[0], x.has("k") ? x.integer("k") : x.integer_input(1),
                         {x.integer("axis", -1), x.flag("largest", true)});
  return {best.values, best.indices};
}

Array triangle(const Call& x) {
  const int64_t diagonal = x.has_input(1) ? x.integer_input(1) : 0;
  return x.flag("upper", true) ? triu(x[0], diagonal) : tril(x[0], diagonal);
}

Array range(const Call& x) {
  if (x[0].dtype() == DType::int64 &&
      (is_inexact(x.scalar(0, 0)) || is_inexact(x.scalar(1, 0)) || is_inexact(x.scalar(2, 1)))) {
    const int64_t start = x.integer_input(0);
    const int64_t step = x.integer_input(2);
    require(step != 0, "its step is 0");
    const long double count = std::ceil((static_cast<long double>(x.integer_input(1)) - start) / step);
    return (arange(static_cast<int64_t>(std::clamp(count, 0.0L, 0x1p62L)), {.device = x.device()}) * step) +
           start;
  }
  return arange(x.scalar(0, 0), x.scalar(1, 0), x.scalar(2, 1), {x[0].dtype(), x.device()});
}

Array depth_to_space(const Call& x) {
  const Shape in = x[0].shape();
  const int64_t block = x.integer("blocksize");
  require(in.rank() == 4 && block > 0 && in[1] % (block * block) == 0, "{} has no blocks of {}", in, block);
  const int64_t channels = in[1] / (block * block);
  const Array blocks =
      x.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x[0], {in[0], block, block, channels, in[2], in[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x[0], {in[0], channels, block, block, in[2], in[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {in[0], channels, in[2] * block, in[3] * block});
}

Array space_to_depth(const Call& x) {
  const Shape in = x[0].shape();
  const int64_t block = x.integer("blocksize");
  require(in.rank() == 4 && block > 0 && in[2] % block == 0 && in[3] % block == 0, "{} has no blocks of {}",
          in, block);
  const Array blocks = reshape(x[0], {in[0], in[1], in[2] / block, block, in[3] / block, block});
  return reshape(x.choice("mode", {"DCR", "CRD"}) == "DCR" ? transpose(blocks, {0, 3, 5, 1, 2, 4})
                                                           : transpose(blocks, {0, 1, 3, 5, 2, 4}),
                 {in[0], in[1] * block * block, in[2] / block, in[3] / block});
}

Operator drawn(decltype(&uniform) draw, const char* first, const char* second) {
  const auto run = [=](const Call& x) {
    const DType dtype = x.has("dtype") ? loaded_type_of(stored_type_for(x.integer("dtype"))) : x[0].dtype();
    return draw(x.number(first, 0), x.number(second, 1), x[0].shape(), {dtype, x.device()}, Where::current());
  };
  return {.run = single(run), .creates = true};
}

}  // namespace

void add_arrangement(Operators& table) {
  table["Identity"] = {single([](const Call& x) { return x[0]; })};
  table["Shape"] = {single(shape_of)};
  table["Size"] = {single(size_of_input)};
  table["Reshape"] = {single(reshaped), 2, slots(1)};
  table["Flatten"] = {single(flattened)};
  table["Unsqueeze"] = {single(unsqueezed), 1, slots(1)};
  table["Squeeze"] = {single(squeezed), 1, slots(1)};
  table["Transpose"] = {
      single([](const Call& x) { return transpose(x[0], narrowed(x.get<Integers>("perm", Integers()))); })};
  table["Concat"] = {single([](const Call& x) { return concatenate(x.inputs(), x.integer("axis")); })};
  table["Slice"] = {single(sliced), 1, slots(1, 2, 3, 4)};
  table["Split"] = {parts_of, 1, slots(1), kAnyCount};
  table["Pad"] = {.run = single(padded), .reads = slots(1, 2, 3), .check = pad_mode};
  table["DepthToSpace"] = {single(depth_to_space)};
  table["SpaceToDepth"] = {single(space_to_depth)};
  table["Trilu"] = {single(triangle), 1, slots(1)};
  table["TopK"] = {top, 1, slots(1), 2};

  table["Expand"] = {.run = single(expanded), .inputs = 2, .reads = slots(1), .creates = true};
  table["Tile"] = {.run = single([](const Call& x) { return tile(x[0], shape_from(x, 1)); }),
                   .inputs = 2,
                   .reads = slots(1),
                   .creates = true};
  table["Range"] = {.run = single(range), .inputs = 3, .reads = slots(0, 1, 2), .creates = true};
  // `lift_constants` has turned the value attribute into an input.
  const auto filled = [](const Call& x) {
    return x.has_input(1) ? broadcast_to(reshape(x[1], {}), shape_from(x, 0))
                          : zeros(shape_from(x, 0), {.device = x.device()});
  };
  table["ConstantOfShape"] = {.run = single(filled), .reads = slots(0), .creates = true};
  table["RandomUniformLike"] = drawn(uniform, "low", "high");
  table["RandomNormalLike"] = drawn(normal, "mean", "scale");
}

}  // namespace sluice::detail::onnx
