// Imports the operators that take indices or lengths, which MXNet usually stores as floats.
#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

/// Wraps or clips indices into [0, size), as `mode` says. With "raise", the consuming operator checks them.
Array within(const Array& values, int64_t size, std::string_view mode) {
  Array indices = indices_of(values);
  if (mode == "raise") return indices;
  return mode == "wrap" ? remainder(indices, size) : clip(indices, 0, size - 1);
}

Operator embed(const Node& node) {
  const Shape table{node.count("input_dim", {}, kMostElements), node.count("output_dim", {}, kMostElements)};
  return {.inputs = {{"data"}, {"weight", Slot::Role::weight}},
          .run =
              [=](const LayerCall& call) {
                return std::vector{embedding(within(call.inputs[0], table[0], "clip"), call.inputs[1])};
              },
          .weight_shapes = [=](const Shape& /*data*/) { return std::vector{table}; }};
}

Operator taking(const Node& node) {
  const int axis = node.integer("axis", 0);
  const std::string mode = node.choice("mode", {"clip", "wrap", "raise"});
  return binary([=](const Array& x, const Array& indices) {
    return take(x, within(indices, x.shape()[axis], mode), axis);
  });
}

Operator picking(const Node& node) {
  const int axis = node.integer("axis", -1);
  const bool keepdims = node.flag("keepdims", false);
  const std::string mode = node.choice("mode", {"clip", "wrap"});
  return binary([=](const Array& x, const Array& indices) {
    Shape shape = x.shape();
    shape[axis] = 1;
    const Array picked = take_along_axis(x, reshape(within(indices, x.shape()[axis], mode), shape), axis);
    return keepdims ? picked : squeeze(picked, axis);
  });
}

/// Each row of `indices` indexes one of the first axes of `x`.
Array gathered(const Array& x, const Array& indices) {
  require(indices.rank() >= 2 && indices.shape()[0] >= 1 && indices.shape()[0] <= x.rank(),
          "the indices {} do not fit {}", indices.shape(), x.shape());
  const int axes = static_cast<int>(indices.shape()[0]);
  Array rows;
  for (int axis = 0; axis < axes; ++axis) {
    // The lookup wraps a negative index, and checks each against its own axis.
    const int64_t size = x.shape()[axis];
    const Array places = take(arange(size, {.device = x.device()}), indices_of(take(indices, axis)));
    rows = axis == 0 ? places : (rows * size) + places;
  }
  return take(reshape(x, joined({axes_of(x.shape(), 0, axes).size()}, axes_of(x.shape(), axes, x.rank()))),
              rows);
}

Operator hot(const Node& node) {
  const int depth = node.count("depth", {}, kMostElements);
  const double on = node.number("on_value", 1);
  const double off = node.number("off_value", 0);
  const DType dtype = node.dtype("dtype").value_or(DType::float32);
  return unary([=](const Array& indices) {
    // An out-of-range index gives a row that holds only the off value.
    const Array is_on =
        expand_dims(indices_of(indices), -1) == arange(depth, {DType::int64, indices.device()});
    const ArrayOptions options{dtype, indices.device()};
    return where(is_on, full({}, on, options), full({}, off, options));
  });
}

/// Builds a sequence operator, whose first two axes are time and batch in either order. It calls `whole` if
/// there are no lengths, and otherwise `cut`, with the lengths as integers that broadcast over the data.
Operator on_sequences(const Node& node, const std::function<Array(const Array& x, int time)>& whole,
                      const std::function<Array(const Array& x, int time, const Array& lengths)>& cut) {
  const int time = node.integer("axis", 0);
  node.expect(time == 0 || time == 1, "axis", "0 or 1");
  if (!node.flag("use_sequence_length", false)) return unary([=](const Array& x) { return whole(x, time); });
  return binary([=](const Array& x, const Array& lengths) {
    require(x.rank() >= 2 && lengths.shape() == Shape{x.shape()[1 - time]},
            "needs a length for each sequence of {}, but got {}", x.shape(), lengths.shape());
    Shape spread = along_axis(1, 0, x.rank());
    spread[1 - time] = lengths.size();
    return cut(x, time, reshape(indices_of(lengths), spread));
  });
}

Operator sequence_mask(const Node& node) {
  return on_sequences(
      node, [](const Array& x, int /*time*/) { return x; },
      [value = node.number("value", 0)](const Array& x, int time, const Array& lengths) {
        return astype(where(positions_along(x, time) < lengths, x, value), x.dtype());
      });
}

Operator sequence_last(const Node& node) {
  return on_sequences(
      node, [](const Array& x, int time) { return take(x, -1, time); },
      [](const Array& x, int time, const Array& lengths) {
        return squeeze(take_along_axis(x, lengths - 1, time), time);
      });
}

Operator sequence_reverse(const Node& node) {
  return on_sequences(
      node, [](const Array& x, int time) { return flip(x, time); },
      [](const Array& x, int time, const Array& lengths) {
        const Array steps = positions_along(x, time);
        return take_along_axis(x, where(steps < lengths, lengths - 1 - steps, steps), time);
      });
}

const Registration kIndexing{
    {{"Embedding"}, embed},
    {{"take"}, taking},
    {{"pick"}, picking},
    {{"gather_nd"}, [](const Node&) { return binary(gathered); }},
    {{"one_hot"}, hot},
    {{"SequenceMask"}, sequence_mask},
    {{"SequenceLast"}, sequence_last},
    {{"SequenceReverse"}, sequence_reverse},
};

}  // namespace
}  // namespace sluice::detail::mxnet
