// Exports the operators that create, rearrange, index and sort arrays to ONNX.
#include <sluice/ops/arrangement.h>

#include <algorithm>

#include "io/onnx/write/writer.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

NodeAttributes axis_of(const Writer& w) { return {{"axis", w.node().integer("axis")}}; }
Ref indices_of(Writer& w) { return w.cast(w.input(1), DType::int64); }

Refs reshape(Writer& w) {
  const bool flattens = w.out().rank() == 2 && w.in(0).rank() > 2 && w.out().shape[0] == w.in(0).shape[0];
  return {flattens ? w.add("Flatten", {w.input(0)}) : w.reshape(w.input(0), w.out().shape)};
}

Ref sliced(Writer& w, const Ref& x) {
  if (w.node().option("axes").sizes.empty()) return x;
  Refs inputs{x};
  for (const char* name : {"starts", "stops", "axes", "steps"})
    inputs.push_back(w.sizes(w.node().option(name).sizes));
  return w.add("Slice", inputs);
}

/// A reversed slice that starts before the first element is empty in Sluice, but has that element in ONNX.
Refs slice(Writer& w) {
  const bool is_empty = std::ranges::count(w.out().shape, Size{0}) > 0;
  return {is_empty ? w.full(w.out().shape, w.scalar(0, w.out().dtype)) : sliced(w, w.input(0))};
}

/// Slices an array of flat element indices, and then scatters the values to those indices.
Refs assign_slice(Writer& w) {
  const Ref flat = w.integers({-1});
  const Ref target = w.add("Reshape", {w.input(0), flat});
  const Ref count = w.squeeze(w.add_as(DType::int64, "Shape", {target}), 0);
  const Ref numbers = w.add("Range", {w.scalar(0, DType::int64), count, w.scalar(1, DType::int64)});
  const Ref places = w.add("Reshape", {sliced(w, w.reshape(numbers, w.out().shape)), flat});
  return {w.reshape(w.add("ScatterElements", {target, places, w.add("Reshape", {w.input(1), flat})}),
                    w.out().shape)};
}

Refs concatenate(Writer& w) {
  Refs parts;
  for (std::size_t i = 0; i < w.node().inputs.size(); ++i) parts.push_back(w.input(i));
  return {w.add("Concat", parts, axis_of(w))};
}

Refs split(Writer& w) {
  Sizes lengths;
  for (std::size_t i = 0; i < w.node().outputs.size(); ++i)
    lengths.push_back(w.out(i).shape[w.node().integer("axis")]);
  if (lengths.size() == 1) return {w.input(0)};
  return w.add_several(lengths.size(), "Split", {w.input(0), w.sizes(lengths)}, axis_of(w));
}

Refs pad(Writer& w) {
  if (w.in(0).shape == w.out().shape) return {w.input(0)};
  Sizes widths;
  for (const char* side : {"before", "after"}) {
    const Sizes& last_axes = w.node().option(side).sizes;
    widths.insert(widths.end(), w.in(0).shape.size() - last_axes.size(), Size{0});
    widths.insert(widths.end(), last_axes.begin(), last_axes.end());
  }
  const Ref x = w.operand(0);
  const auto mode = static_cast<PadMode>(w.node().integer("mode"));
  if (mode == PadMode::constant) return {w.add("Pad", {x, w.sizes(widths), w.option("value", x.dtype)})};
  return {w.add("Pad", {x, w.sizes(widths)}, {{"mode", mode == PadMode::edge ? "edge" : "reflect"}})};
}

/// The file counts the windows itself, since a few traces cannot tell a formula with a large divisor.
Refs windows(Writer& w) {
  const auto range = [&](const Ref& stop, const Ref& step) {
    return w.add("Range", {w.scalar(0, DType::int64), stop, step});
  };
  const Ref one = w.scalar(1, DType::int64);
  const Ref size = w.option("size", DType::int64);
  const Ref length = w.squeeze(w.sizes({w.in(0).shape[w.node().integer("axis")]}), 0);
  const Ref starts = range(w.add("Add", {w.add("Sub", {length, size}), one}), w.option("step", DType::int64));
  return {
      w.add("Gather", {w.input(0), w.add("Add", {w.unsqueeze(starts, 1), range(size, one)})}, axis_of(w))};
}

Refs argsort(Writer& w) {
  const int64_t largest = w.node().flag("descending") ? 1 : 0;
  const Ref x = w.cast(w.input(0), working_type(w.in(0).dtype));
  return {{w.add_several(2, "TopK", {x, w.sizes({w.out().shape.back()})}, {{"largest", largest}})[1].name,
           DType::int64}};
}

Translation scatter(const char* reduction) {
  return [=](Writer& w) {
    NodeAttributes attributes = axis_of(w);
    attributes["reduction"] = reduction;
    return Refs{w.add("ScatterElements", {w.operand(0), indices_of(w), w.operand(2)}, attributes)};
  };
}

/// To leave the table's elements out, a first scatter replaces each by any one of its values.
Translation scatter_extreme(const char* reduction, bool includes_self) {
  return [=](Writer& w) {
    w.use_opset_18();
    Refs inputs{w.operand(0), indices_of(w), w.operand(2)};
    NodeAttributes attributes = axis_of(w);
    if (!includes_self) inputs[0] = w.add("ScatterElements", inputs, attributes);
    attributes["reduction"] = reduction;
    return Refs{w.add("ScatterElements", inputs, attributes)};
  };
}

Translation draw(const char* op) {
  return [=](Writer& w) { return Refs{w.add(op, {w.full(w.out().shape, w.scalar(0, DType::float32))})}; };
}

}  // namespace

void add_arrangement(Translations& table) {
  table["copy"] = table["astype"] = [](Writer& w) { return Refs{w.input(0)}; };
  table["reshape"] = reshape;
  table["broadcast_to"] = [](Writer& w) { return Refs{w.full(w.out().shape, w.input(0))}; };
  table["transpose"] = [](Writer& w) {
    return Refs{w.in(0).rank() < 2 ? w.input(0)
                                   : w.add("Transpose", {w.input(0)}, {{"perm", w.node().list("axes")}})};
  };
  table["slice"] = slice;
  table["assign_slice"] = assign_slice;
  table["concatenate"] = concatenate;
  table["split"] = split;
  table["pad"] = pad;
  table["windows"] = windows;
  table["take"] = table["embedding"] = [](Writer& w) {
    return Refs{w.add("Gather", {w.input(0), indices_of(w)}, axis_of(w))};
  };
  table["index"] = table["index_put"] = [](Writer& /*w*/) -> Refs {
    throw Error("it writes through an index array or has several; use take_along_axis or put_along_axis");
  };
  table["take_along_axis"] = [](Writer& w) {
    return Refs{w.add("GatherElements", {w.input(0), indices_of(w)}, axis_of(w))};
  };
  table["put_along_axis"] = scatter("none");
  table["add_along_axis"] = scatter("add");
  table["max_along_axis"] = scatter_extreme("max", true);
  table["min_along_axis"] = scatter_extreme("min", true);
  table["put_max_along_axis"] = scatter_extreme("max", false);
  table["put_min_along_axis"] = scatter_extreme("min", false);
  table["argsort"] = argsort;
  table["full"] = [](Writer& w) {
    const Ref value = w.option("value", working_type(w.out().dtype));
    return Refs{w.out().rank() == 0 ? value : w.full(w.out().shape, value)};
  };
  table["sizes"] = [](Writer& w) {
    return Refs{w.reshape(w.sizes(w.node().option("sizes").sizes), w.out().shape)};
  };
  table["arange"] = [](Writer& w) {
    return Refs{w.add("Range", {w.option("start", DType::float64), w.option("stop", DType::float64),
                                w.option("step", DType::float64)})};
  };
  table["rand"] = draw("RandomUniformLike");
  table["randn"] = draw("RandomNormalLike");
}

}  // namespace sluice::detail::onnx
