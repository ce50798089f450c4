// Imports the operators that reshape or reorder arrays, and those that create an array of a given shape.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "io/mxnet/operator.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

Shape reversed(const Shape& shape) {
  Shape result;
  for (int axis = shape.rank(); axis-- > 0;) result.push_back(shape[axis]);
  return result;
}

/// Decodes Reshape's special codes, moving a cursor over the input's axes. A -1 is left for `reshape`.
Shape decoded(const std::vector<int>& codes, const Shape& from) {
  Shape to;
  int cursor = 0;
  const auto next = [&] {
    require(cursor < from.rank(), "the codes {} need more axes than {} has", codes, from);
    return from[cursor++];
  };
  for (std::size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == 0) {
      to.push_back(next());
    } else if (codes[i] == -2) {
      while (cursor < from.rank()) to.push_back(next());
    } else if (codes[i] == -3) {
      const int64_t first = next();
      to.push_back(first * next());
    } else if (codes[i] == -4) {
      require(i + 2 < codes.size(), "two sizes must follow the -4 in {}", codes);
      const int64_t whole = next();
      const int64_t first = codes[i + 1] == -1 && codes[i + 2] > 0 ? whole / codes[i + 2] : codes[i + 1];
      const int64_t second = codes[i + 2] == -1 && first > 0 ? whole / first : codes[i + 2];
      require(first >= 0 && first * second == whole, "the codes {} cannot split the size {} of {}", codes,
              whole, from);
      to = joined(to, {first, second});
      i += 2;
    } else {
      to.push_back(codes[i]);
      ++cursor;
    }
  }
  return to;
}

Operator reshaping(const Node& node) {
  std::vector<int> codes = node.integers("shape");
  const bool from_right = node.flag("reverse", false) && !codes.empty();
  if (codes.empty()) {
    codes = node.integers("target_shape");
    require(!codes.empty(), "it needs the attribute shape");
    std::ranges::replace(codes, 0, -1);
    if (node.flag("keep_highest", false)) codes[0] = 0;
  }
  if (from_right) std::ranges::reverse(codes);
  Operator made = unary([=](const Array& x) {
    return reshape(x, from_right ? reversed(decoded(codes, reversed(x.shape()))) : decoded(codes, x.shape()));
  });
  made.carries_weights = true;
  return made;
}

/// Holds the axes [`side`_begin, `side`_end) of one operand of reshape_like.
struct AxisRange {
  AxisRange(const Node& node, const std::string& side)
      : begin(node.integer(side + "_begin", 0)), end(node.integer(side + "_end", Shape::kMaxRank)) {}

  [[nodiscard]] std::pair<int, int> of(const Shape& shape) const {
    const auto place = [&](int axis) {
      return std::clamp(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank());
    };
    require(place(begin) <= place(end), "the axes {} to {} of {} are out of order", begin, end, shape);
    return {place(begin), place(end)};
  }

  int begin;
  int end;
};

Operator reshape_like(const Node& node) {
  const AxisRange replaced(node, "lhs");
  const AxisRange taken(node, "rhs");
  return binary([=](const Array& x, const Array& like) {
    const auto [begin, end] = replaced.of(x.shape());
    const auto [first, last] = taken.of(like.shape());
    return reshape(x, joined(joined(axes_of(x.shape(), 0, begin), axes_of(like.shape(), first, last)),
                             axes_of(x.shape(), end, x.rank())));
  });
}

Operator squeezing(const Node& node) {
  const std::vector<int> listed = node.integers("axis");
  return unary([=](const Array& x) {
    std::vector<bool> drops;
    for (const int64_t size : x.shape()) drops.push_back(listed.empty() && size == 1);
    for (const int axis : listed) {
      require(x.shape()[axis] == 1, "axis {} of {} is not of size 1", axis, x.shape());
      drops[checked_axis(x.shape(), axis)] = true;
    }
    Shape kept;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!drops[axis]) kept.push_back(x.shape()[axis]);
    }
    return reshape(x, kept);
  });
}

Operator expanding(const Node& node) {
  return unary([axis = node.integer("axis")](const Array& x) { return expand_dims(x, axis); });
}

Operator transposing(const Node& node) {
  return unary([axes = node.integers("axes")](const Array& x) { return transpose(x, axes); });
}

Operator swapping(const Node& node) {
  const int first = node.integer("dim1", 0);
  const int second = node.integer("dim2", 0);
  return unary([=](const Array& x) { return swapaxes(x, first, second); });
}

Operator flipping(const Node& node) {
  return unary([axes = node.integers("axis")](Array x) {
    for (const int axis : axes) x = flip(x, axis);
    return x;
  });
}

Operator tiling(const Node& node) {
  const Shape counts = node.sizes("reps", node.shape("reps").rank(), 1);
  require_modest(counts);
  return unary([=](const Array& x) { return tile(x, counts); });
}

Operator repeating(const Node& node) {
  const int count = node.count("repeats");
  const bool is_flat = !node.has("axis");
  const int axis = node.integer("axis", 0);
  return unary([=](const Array& x) { return repeat(is_flat ? reshape(x, {x.size()}) : x, count, axis); });
}

Operator broadcast_shape(const Node& node) {
  return unary([given = node.shape("shape")](const Array& x) {
    require(given.rank() == x.rank(), "{} does not broadcast to {}", x.shape(), given);
    Shape shape = given;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (shape[axis] == 0) shape[axis] = x.shape()[axis];
    }
    require_modest(shape);
    return broadcast_to(x, shape);
  });
}

Operator broadcast_axes(const Node& node) {
  const std::vector<int> axes = node.integers("axis");
  const std::vector<int> sizes = node.integers("size");
  node.expect(sizes.size() == axes.size(), "size", "as long as axis");
  return unary([=](const Array& x) {
    Shape shape = x.shape();
    for (std::size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
    require_modest(shape);
    return broadcast_to(x, shape);
  });
}

Operator broadcast_like(const Node& node) {
  const std::vector<int> changed = node.integers("lhs_axes");
  const std::vector<int> taken = node.integers("rhs_axes");
  node.expect(changed.size() == taken.size(), "rhs_axes", "as long as lhs_axes");
  return binary([=](const Array& x, const Array& like) {
    Shape shape = changed.empty() ? like.shape() : x.shape();
    for (std::size_t i = 0; i < changed.size(); ++i) shape[changed[i]] = like.shape()[taken[i]];
    return broadcast_to(x, shape);
  });
}

/// Builds a constant fill. An unknown size, such as the batch of an initial state, becomes 1 and is broadcast
/// by its consumers. The graph thus accepts any batch size without backward shape inference.
Operator filling(const Node& node, double value) {
  const DType dtype = node.dtype("dtype").value_or(DType::float32);
  Shape shape = node.shape("shape");
  bool is_open = shape.rank() == 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != (node.numpy_shapes ? -1 : 0)) continue;
    shape[axis] = 1;
    is_open = true;
  }
  require_modest(shape);
  return {.inputs = {},
          .run = [=](const LayerCall& call) { return std::vector{full(shape, value, {dtype, call.device})}; },
          .leaves_sizes_open = is_open};
}

/// Holds the start, the step and the repeats of a range.
struct Counting {
  explicit Counting(const Node& node)
      : start(node.number("start", 0)), step(node.number("step", 1)), repeats(node.count("repeat", 1)) {}

  [[nodiscard]] Array first(int64_t count, DType dtype, Device device) const {
    const DType wide = promote_types(dtype, is_floating(dtype) ? DType::float32 : DType::int64);
    const Array steps = arange(divide_up(count, repeats), {wide, device});
    const Array values = is_floating(wide) ? (steps * step) + start
                                           : (steps * convert<int64_t>(step)) + convert<int64_t>(start);
    return astype(repeats == 1 ? values : slice(repeat(values, repeats, 0), 0, {0, count}), dtype);
  }

  double start;
  double step;
  int repeats;
};

Operator ranging(const Node& node) {
  node.expect(node.has("stop") || !node.flag("infer_range", false), "infer_range", "False without a stop");
  Counting range(node);
  const double stop = node.has("stop") ? node.number("stop") : std::exchange(range.start, 0);
  const double count = std::ceil((stop - range.start) / range.step) * range.repeats;
  require(count >= 0 && count <= kMostElements, "the range from {} to {} by {} must have 0 to {} elements",
          range.start, stop, range.step, kMostElements);
  const DType dtype = node.dtype("dtype").value_or(DType::float32);
  return {.inputs = {}, .run = [=](const LayerCall& call) {
            return std::vector{range.first(static_cast<int64_t>(count), dtype, call.device)};
          }};
}

Operator range_like(const Node& node) {
  const Counting range(node);
  const bool is_whole = !node.has("axis");
  const int axis = node.integer("axis", 0);
  return unary([=](const Array& x) {
    const Shape shape = is_whole ? x.shape() : Shape{x.shape()[axis]};
    return reshape(range.first(shape.size(), x.dtype(), x.device()), shape);
  });
}

Array shape_of(const Array& x) {
  return array(std::vector(x.shape().begin(), x.shape().end()), {x.rank()}, x.device());
}

const Registration kShapes{
    {{"Reshape", "reshape"}, reshaping},
    {{"reshape_like"}, reshape_like},
    {{"Flatten", "flatten"}, [](const Node&) { return unary([](const Array& x) { return flatten(x); }); }},
    {{"squeeze"}, squeezing},
    {{"expand_dims"}, expanding},
    {{"transpose"}, transposing},
    {{"SwapAxis", "swapaxes"}, swapping},
    {{"reverse", "flip"}, flipping},
    {{"tile"}, tiling},
    {{"repeat"}, repeating},
    {{"broadcast_to"}, broadcast_shape},
    {{"broadcast_axis", "broadcast_axes"}, broadcast_axes},
    {{"broadcast_like"}, broadcast_like},
    {{"_zeros"}, [](const Node& node) { return filling(node, 0); }},
    {{"_ones"}, [](const Node& node) { return filling(node, 1); }},
    {{"_full"}, [](const Node& node) { return filling(node, node.number("value")); }},
    {{"_arange"}, ranging},
    {{"_contrib_arange_like"}, range_like},
    {{"shape_array"}, [](const Node&) { return unary(shape_of); }},
    {{"zeros_like"}, [](const Node&) { return unary([](const Array& x) { return zeros_like(x); }); }},
    {{"ones_like"}, [](const Node&) { return unary([](const Array& x) { return ones_like(x); }); }},
};

}  // namespace
}  // namespace sluice::detail::mxnet
