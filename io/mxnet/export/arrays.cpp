// Exports arithmetic, reductions, shape operators and indexing as MXNet's operators.
#include <sluice/ops/arrangement.h>

#include <algorithm>
#include <limits>

#include "io/mxnet/export/writer.h"
#include "ops/core/op.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

/// Returns the first operand, cast to the dtype of the result.
Entry first_of(SymbolWriter& out, const ModelNode& node) {
  return out.operand(node.inputs[0], out[node.outputs[0]].dtype);
}

Written same_function(SymbolWriter& out, const ModelNode& node) {
  return out.emit(node.op, {first_of(out, node)});
}

/// Names MXNet's operators for same-shape arrays, for broadcasting, and for a scalar on either side.
struct Spellings {
  std::string_view alike;
  std::string_view broadcasting;
  std::string_view number_last;
  std::string_view number_first;
};

Translation arithmetic(Spellings spellings) {
  return [spellings](SymbolWriter& out, const ModelNode& node) -> Written {
    const ModelValue& a = out[node.inputs.front()];
    const ModelValue& b = out[node.inputs.back()];
    const DType result = out[node.outputs[0]].dtype;
    const DType dtype = promote_types(promote_types(a.dtype, b.dtype), result);
    const Entry x = out.operand(node.inputs[0], dtype);
    const Entry y = node.inputs.size() == 1
                        ? out.emit(std::string(node.flag("number_first") ? spellings.number_first
                                                                         : spellings.number_last),
                                   {x}, {{"scalar", text_of(node.number("number"))}})
                        : out.emit(std::string(a.shape == b.shape ? spellings.alike : spellings.broadcasting),
                                   {x, out.operand(node.inputs[1], dtype)});
    // A comparison gives 0 or 1 already, but a sum of booleans may give 2.
    const bool is_logical = dtype == DType::boolean && node.op == "add";
    return is_logical ? out.converted(y, DType::float32, result)
                      : out.converted(y, dtype, stored_type(result));
  };
}

Entry chosen(SymbolWriter& out, const ModelNode& node, Entry condition,
             const std::array<ValueIndex, 2>& choices, const std::array<double, 2>& numbers) {
  const ModelValue& y = out[node.outputs[0]];
  std::vector inputs{condition};
  for (std::size_t i = 0; i < 2; ++i) {
    inputs.push_back(choices[i] == kNoValue
                         ? out.filled(y.shape, numbers[i], y.dtype)
                         : out.broadcast(out.operand(choices[i], y.dtype), out[choices[i]].shape, y.shape));
  }
  return out.emit("where", inputs);
}

Written choosing(SymbolWriter& out, const ModelNode& node) {
  const Entry condition =
      out.broadcast(out.operand(node.inputs[0]), out[node.inputs[0]].shape, out[node.outputs[0]].shape);
  return chosen(out, node, condition, {node.input(1), node.input(2)}, {node.number("a"), node.number("b")});
}

/// Exports an operator that keeps the first operand where the second is positive.
Written masking(SymbolWriter& out, const ModelNode& node) {
  require(node.inputs.size() == 2, "");
  const Entry is_positive = out.emit("_greater_scalar", {out.operand(node.inputs[1])}, {{"scalar", "0"}});
  const Entry condition = out.broadcast(is_positive, out[node.inputs[1]].shape, out[node.outputs[0]].shape);
  return chosen(out, node, condition, {node.inputs[0], kNoValue}, {});
}

Written clipping(SymbolWriter& out, const ModelNode& node) {
  const auto bound = [&](std::string_view name) {
    constexpr double kLargest = 3.4e38;  // MXNet reads them as float32
    return text_of(std::clamp(node.number(name), -kLargest, kLargest));
  };
  return out.emit("clip", {first_of(out, node)}, {{"a_min", bound("low")}, {"a_max", bound("high")}});
}

Written reducing(SymbolWriter& out, const ModelNode& node) {
  const int rank = out[node.inputs[0]].rank();
  std::vector<int64_t> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (contains(static_cast<Slots>(node.integer("axis_bits")), axis)) axes.push_back(axis);
  }
  if (axes.empty()) return first_of(out, node);
  return out.emit(node.op, {first_of(out, node)},
                  {{"axis", text_of(axes)}, {"keepdims", text_of(out[node.outputs[0]].rank() == rank)}});
}

Written locating(SymbolWriter& out, const ModelNode& node) {
  // MXNet returns the indices in the operand's dtype, which must be able to hold them.
  const DType dtype = promote_types(out[node.inputs[0]].dtype, DType::float32);
  const Entry places =
      out.emit("argmax", {out.operand(node.inputs[0], dtype)}, {{"axis", text_of(node.integer("axis"))}});
  return out.converted(places, dtype, DType::int64);
}

Written reshaping(SymbolWriter& out, const ModelNode& node) {
  return out.reshaped(first_of(out, node), out[node.inputs[0]].shape, out[node.outputs[0]].shape);
}

Written broadcasting(SymbolWriter& out, const ModelNode& node) {
  return out.broadcast(first_of(out, node), out[node.inputs[0]].shape, out[node.outputs[0]].shape);
}

Written filling(SymbolWriter& out, const ModelNode& node) {
  const ModelValue& y = out[node.outputs[0]];
  return out.filled(y.shape, node.number("value"), y.dtype);
}

Written transposing(SymbolWriter& out, const ModelNode& node) {
  return out.emit("transpose", {first_of(out, node)}, {{"axes", text_of(node.list("axes"))}});
}

Written slicing(SymbolWriter& out, const ModelNode& node) {
  const Sizes& from = out[node.inputs[0]].shape;
  const std::vector<int64_t> axes = node.list("axes");
  if (axes.empty()) return first_of(out, node);
  require(from.size() <= 5, "MXNet slices arrays of up to 5 axes");
  std::vector<std::string> begins(axes.back() + 1, "None");
  std::vector<std::string> ends = begins;
  std::vector<int64_t> steps(begins.size(), 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Size& size = from[axes[i]];
    // MXNet rejects an out-of-range bound, so write the equivalent open bound instead.
    const auto bound = [&](int64_t at) {
      const int64_t limit = size.is_fixed() ? size.example : std::numeric_limits<int>::max();
      return at >= limit || at < -limit ? "None" : text_of(at);
    };
    begins[axes[i]] = bound(node.list("starts")[i]);
    ends[axes[i]] = bound(node.list("stops")[i]);
    steps[axes[i]] = node.list("steps")[i];
  }
  return out.emit("slice", {first_of(out, node)},
                  {{"begin", tuple_of(begins)}, {"end", tuple_of(ends)}, {"step", tuple_of(steps)}});
}

Entry joined_along(SymbolWriter& out, const std::vector<Entry>& parts, int64_t axis) {
  return parts.size() == 1
             ? parts[0]
             : out.emit("Concat", parts, {{"dim", text_of(axis)}, {"num_args", text_of(parts.size())}});
}

Written concatenating(SymbolWriter& out, const ModelNode& node) {
  std::vector<Entry> parts;
  for (const ValueIndex input : node.inputs) parts.push_back(out.operand(input));
  return joined_along(out, parts, node.integer("axis"));
}

Written splitting(SymbolWriter& out, const ModelNode& node) {
  const int64_t axis = node.integer("axis");
  const Entry x = first_of(out, node);
  const auto size_of = [&](ValueIndex part) { return out[part].shape[axis]; };
  std::vector<Entry> parts;
  if (std::ranges::count(node.outputs, size_of(node.outputs[0]), size_of) == std::ssize(node.outputs)) {
    const Entry all = out.emit("SliceChannel", {x},
                               {{"num_outputs", text_of(node.outputs.size())}, {"axis", text_of(axis)}});
    for (std::size_t i = 0; i < node.outputs.size(); ++i) parts.push_back({all.node, i});
    return parts;
  }
  for (int64_t begin = 0; const ValueIndex part : node.outputs) {
    require(size_of(part).is_fixed(), "its sizes depend on the batch");
    const int64_t end = begin + size_of(part).example;
    parts.push_back(out.emit(
        "slice_axis", {x},
        {{"axis", text_of(axis)}, {"begin", text_of(std::exchange(begin, end))}, {"end", text_of(end)}}));
  }
  return parts;
}

Written padding(SymbolWriter& out, const ModelNode& node) {
  const ModelValue& x = out[node.inputs[0]];
  const auto mode = static_cast<PadMode>(node.integer("mode"));
  const std::vector<int64_t> before = node.list("before");
  const std::vector<int64_t> after = node.list("after");
  std::vector<int64_t> widths(2 * (x.shape.size() - before.size()));
  for (std::size_t i = 0; i < before.size(); ++i) widths.insert(widths.end(), {before[i], after[i]});
  Entry y = first_of(out, node);
  if ((x.rank() == 4 || x.rank() == 5) && is_floating(x.dtype) &&
      std::count(widths.begin(), widths.begin() + 4, 0) == 4) {
    const char* name = mode == PadMode::constant ? "constant" : (mode == PadMode::edge ? "edge" : "reflect");
    return out.emit(
        "Pad", {y},
        {{"mode", name}, {"pad_width", tuple_of(widths)}, {"constant_value", text_of(node.number("value"))}});
  }
  require(mode == PadMode::constant, "MXNet repeats and reflects only the edges of images and volumes");
  Sizes shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto margin = [&](int64_t width) {
      shape[axis] = {width};
      return out.filled(shape, node.number("value"), x.dtype);
    };
    std::vector parts{y};
    if (widths[2 * axis] > 0) parts.insert(parts.begin(), margin(widths[2 * axis]));
    if (widths[(2 * axis) + 1] > 0) parts.push_back(margin(widths[(2 * axis) + 1]));
    y = joined_along(out, parts, axis);
    shape[axis] = out[node.outputs[0]].shape[axis];
  }
  return y;
}

Written taking(SymbolWriter& out, const ModelNode& node) {
  const ModelValue& x = out[node.inputs[0]];
  const int64_t axis = node.integer("axis");
  const Entry table = first_of(out, node);
  const Entry indices = out.operand(node.inputs[1]);
  const Entry y = node.op == "embedding"
                      ? out.emit("Embedding", {indices, table},
                                 {{"input_dim", text_of(x.shape[0].example)},
                                  {"output_dim", text_of(x.shape[1].example)},
                                  {"dtype", to_string(stored_type(x.dtype))}})
                      : out.emit("take", {table, indices}, {{"axis", text_of(axis)}, {"mode", "wrap"}});
  if (out[node.inputs[1]].rank() > 0) return y;
  Sizes kept = x.shape;  // MXNet treats a scalar index as a vector
  kept[axis] = {1};
  return out.reshaped(y, kept, out[node.outputs[0]].shape);
}

/// MXNet picks one element of each row, so a row is repeated for each of its indices.
Written picking(SymbolWriter& out, const ModelNode& node) {
  const int64_t axis = node.integer("axis");
  const Sizes& from = out[node.inputs[0]].shape;
  Sizes rows = from;
  rows.insert(rows.begin() + axis, Size{1});
  Sizes repeated = rows;
  repeated[axis] = out[node.outputs[0]].shape[axis];
  const Entry x = out.emit("expand_dims", {first_of(out, node)}, {{"axis", text_of(axis)}});
  return out.emit("pick", {out.broadcast(x, rows, repeated), out.operand(node.inputs[1])},
                  {{"axis", text_of(axis + 1)}, {"mode", "wrap"}});
}

}  // namespace

Translations array_translations() {
  Translations all{
      {"add", arithmetic({"elemwise_add", "broadcast_add", "_plus_scalar", "_plus_scalar"})},
      {"subtract", arithmetic({"elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar"})},
      {"multiply", arithmetic({"elemwise_mul", "broadcast_mul", "_mul_scalar", "_mul_scalar"})},
      {"divide", arithmetic({"elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar"})},
      {"remainder", arithmetic({"_mod", "broadcast_mod", "_mod_scalar", "_rmod_scalar"})},
      {"power", arithmetic({"_power", "broadcast_power", "_power_scalar", "_rpower_scalar"})},
      {"maximum", arithmetic({"_maximum", "broadcast_maximum", "_maximum_scalar", "_maximum_scalar"})},
      {"minimum", arithmetic({"_minimum", "broadcast_minimum", "_minimum_scalar", "_minimum_scalar"})},
      {"equal", arithmetic({"_equal", "broadcast_equal", "_equal_scalar", "_equal_scalar"})},
      {"not_equal",
       arithmetic({"_not_equal", "broadcast_not_equal", "_not_equal_scalar", "_not_equal_scalar"})},
      {"less", arithmetic({"_lesser", "broadcast_lesser", "_lesser_scalar", "_greater_scalar"})},
      {"greater", arithmetic({"_greater", "broadcast_greater", "_greater_scalar", "_lesser_scalar"})},
      {"less_equal", arithmetic({"_lesser_equal", "broadcast_lesser_equal", "_lesser_equal_scalar",
                                 "_greater_equal_scalar"})},
      {"greater_equal", arithmetic({"_greater_equal", "broadcast_greater_equal", "_greater_equal_scalar",
                                    "_lesser_equal_scalar"})},
      {"where", choosing},
      {"relu_backward", masking},
      {"clip", clipping},
      {"argmax", locating},
      {"astype", first_of},
      {"copy", first_of},
      {"reshape", reshaping},
      {"broadcast_to", broadcasting},
      {"full", filling},
      {"transpose", transposing},
      {"slice", slicing},
      {"concatenate", concatenating},
      {"split", splitting},
      {"pad", padding},
      {"take", taking},
      {"embedding", taking},
      {"take_along_axis", picking}};
  for (const char* name : {"sum", "mean", "max", "prod"}) all[name] = reducing;
  for (const char* name :
       {"negative", "square", "sqrt", "exp", "expm1",  "log",    "log1p",  "abs",  "sign", "floor",
        "ceil",     "sin",    "cos",  "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "erf"}) {
    all[name] = same_function;
  }
  return all;
}

}  // namespace sluice::detail::mxnet
