// Imports the operators that slice, concatenate and pad.
#include <algorithm>

#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

/// Broadcasts the sizes that were left open, on all axes but `own_axis`.
std::vector<Array> with_sizes_settled(std::vector<Array> parts, std::optional<int> own_axis) {
  const auto others_of = [&](const Array& part) {
    Shape shape = part.shape();
    if (own_axis.has_value()) shape[*own_axis] = 1;
    return shape;
  };
  Shape common;
  for (const Array& part : parts) common = broadcast_shapes(common, others_of(part));
  for (Array& part : parts) {
    if (own_axis.has_value()) common[*own_axis] = part.shape()[*own_axis];
    if (part.shape() != common) part = broadcast_to(part, common);
  }
  return parts;
}

Operator concatenating(const Node& node) {
  const int axis = node.integer("dim", 1);
  Operator made = variadic(node, [axis, is_open = node.has_open_sizes](const std::vector<Array>& parts) {
    return concatenate(is_open ? with_sizes_settled(parts, axis) : parts, axis);
  });
  made.carries_weights = true;
  return made;
}

Operator stacking(const Node& node) {
  const int axis = node.integer("axis", 0);
  return variadic(node, [axis, is_open = node.has_open_sizes](const std::vector<Array>& parts) {
    return stack(is_open ? with_sizes_settled(parts, {}) : parts, axis);
  });
}

Operator splitting(const Node& node) {
  constexpr int kMostParts = 1 << 16;
  const int count = node.count("num_outputs", {}, kMostParts);
  const int axis = node.integer("axis", 1);
  const bool squeezes = node.flag("squeeze_axis", false);
  return {.inputs = {{"data"}},
          .run =
              [=](const LayerCall& call) {
                std::vector<Array> parts = split(call.inputs[0], count, axis);
                if (!squeezes) return parts;
                for (Array& part : parts) part = squeeze(part, axis);
                return parts;
              },
          .outputs = static_cast<std::size_t>(count)};
}

Operator slicing(const Node& node) {
  const auto begins = node.bounds("begin");
  const auto ends = node.bounds("end");
  const auto steps = node.bounds("step");
  node.expect(!begins.empty(), "begin", "a bound for at least one axis");
  node.expect(ends.size() == begins.size(), "end", "as long as begin");
  node.expect(steps.empty() || steps.size() == begins.size(), "step", "empty or as long as begin");
  std::vector<Slice> ranges;
  for (std::size_t axis = 0; axis < begins.size(); ++axis)
    ranges.push_back({begins[axis], ends[axis], steps.empty() ? 1 : steps[axis].value_or(1)});
  return unary([=](const Array& x) { return slice(x, ranges); });
}

Operator slice_axis(const Node& node) {
  const int axis = node.integer("axis");
  Slice range{.start = node.integer("begin")};
  if (node.has("end")) range.stop = node.integer("end");
  return unary([=](const Array& x) { return slice(x, axis, range); });
}

Operator slice_like(const Node& node) {
  return binary([listed = node.integers("axes")](const Array& x, const Array& like) {
    std::vector<int> axes = listed;
    for (int axis = 0; listed.empty() && axis < x.rank(); ++axis) axes.push_back(axis);
    std::vector<Slice> ranges(x.rank());
    for (const int axis : axes) {
      const int place = checked_axis(x.shape(), axis);
      require(place < like.rank() && like.shape()[place] <= x.shape()[place],
              "cannot cut axis {} of {} to that of {}", axis, x.shape(), like.shape());
      ranges[place].stop = like.shape()[place];
    }
    return slice(x, ranges);
  });
}

Operator cropping(const Node& node) {
  const Shape offset = node.sizes("offset", 2, 0);
  const Shape given = node.sizes("h_w", 2, 0);
  const bool centres = node.flag("center_crop", false);
  node.expect(node.inputs <= 2, "num_args", "1 or 2");
  return variadic(node, [=](const std::vector<Array>& inputs) {
    const Shape& from = inputs[0].shape();
    const Shape& like = inputs.back().shape();
    require(from.rank() == 4 && like.rank() == 4, "needs images (N, C, H, W), but got {} and {}", from, like);
    const Shape size = inputs.size() == 2 ? axes_of(like, 2, 4) : given;
    std::vector<Slice> ranges(2);
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t spare = from[axis + 2] - size[axis];
      const int64_t start = centres ? spare / 2 : offset[axis];
      require(size[axis] > 0 && spare >= 0 && start <= spare, "cannot cut {} at {} out of {}", size, offset,
              from);
      ranges.push_back({start, start + size[axis]});
    }
    return slice(inputs[0], ranges);
  });
}

Operator padding(const Node& node) {
  const std::string mode = node.choice("mode", {"constant", "edge", "reflect"}, false);
  PadOptions options{.value = node.number("constant_value", 0)};
  if (mode != "constant") options.mode = mode == "edge" ? PadMode::edge : PadMode::reflect;
  const std::vector<int> sizes = node.integers("pad_width");
  const auto fits = [](int size) { return size >= 0 && size <= Node::kMostSize; };
  node.expect(!sizes.empty() && sizes.size() % 2 == 0 && std::ranges::all_of(sizes, fits), "pad_width",
              fmt::format("two sizes from 0 to {} for each axis", Node::kMostSize));
  std::vector<PadWidth> widths;
  for (std::size_t i = 0; i < sizes.size(); i += 2) widths.push_back({sizes[i], sizes[i + 1]});
  return unary([=](const Array& x) {
    require(x.rank() == std::ssize(widths), "it has widths for {} axes, but got {}", widths.size(),
            x.shape());
    return pad(x, widths, options);
  });
}

const Registration kSlices{
    {{"Concat", "concat", "_rnn_param_concat"}, concatenating},
    {{"stack"}, stacking},
    {{"SliceChannel", "split"}, splitting},
    {{"slice", "crop"}, slicing},
    {{"slice_axis"}, slice_axis},
    {{"slice_like"}, slice_like},
    {{"Crop"}, cropping},
    {{"Pad", "pad"}, padding},
};

}  // namespace
}  // namespace sluice::detail::mxnet
