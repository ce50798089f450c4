// Exports matmuls, convolutions, pooling, normalisation and recurrent layers to ONNX.
#include <algorithm>
#include <numeric>

#include "io/onnx/write/writer.h"
#include "ops/core/checks.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

Integers fixed(std::span<const Size> sizes) {
  Integers list;
  for (const Size& size : sizes) {
    require(size.is_fixed(), "it needs a fixed size where it has a free one");
    list.push_back(size.example);
  }
  return list;
}

Integers spatial(const ModelValue& images) { return fixed(std::span(images.shape).subspan(2)); }

Integers joined(Integers first, const Integers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

float epsilon_of(const Writer& w) { return static_cast<float>(w.node().number("epsilon")); }

/// Flattens all the leading axes of `x` into one. `last` gives the sizes of the remaining axes.
Ref as_rows(Writer& w, const Ref& x, const Integers& last) {
  return w.add("Reshape", {x, w.integers(joined({-1}, last))});
}

Refs linear(Writer& w) {
  const bool is_matrix = w.in(0).rank() == 2;
  const Ref rows =
      is_matrix ? w.operand(0) : w.add("Flatten", {w.operand(0)}, {{"axis", int64_t{w.in(0).rank() - 1}}});
  const Ref y = w.add("Gemm", {rows, w.operand(1), w.operand(2)}, {{"transB", int64_t{1}}});
  return {is_matrix ? y : w.reshape(y, w.out().shape)};
}

Refs matmul(Writer& w) {
  Ref b = w.operand(1);
  if (w.node().flag("transpose_b")) {
    Integers order(w.in(1).rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[order.size() - 2], order.back());
    b = w.add("Transpose", {b}, {{"perm", order}});
  }
  return {w.add("MatMul", {w.operand(0), b})};
}

Refs convolution(Writer& w) {
  const ModelNode& node = w.node();
  NodeAttributes attributes{{"kernel_shape", spatial(w.in(1))},
                            {"strides", node.list("stride")},
                            {"pads", joined(node.list("padding"), node.list("padding"))},
                            {"dilations", node.list("dilation")},
                            {"group", node.integer("groups")}};
  if (node.op != "conv") attributes["output_padding"] = node.list("output_padding");
  return {w.add(node.op == "conv" ? "Conv" : "ConvTranspose", {w.operand(0), w.operand(1), w.operand(2)},
                attributes)};
}

/// Runtimes disagree on whether `ceil_mode` keeps a window that starts past the input's end. The input and
/// its padding are therefore trimmed to end where the last window does.
Refs pool(Writer& w) {
  const ModelNode& node = w.node();
  const Integers window = node.list("window");
  const Integers stride = node.list("stride");
  const Integers before = node.list("padding");
  const bool may_round_up = node.flag("ceil_mode");
  const Integers from = may_round_up ? spatial(w.in(0)) : Integers();
  const Integers to = may_round_up ? spatial(w.out()) : Integers();
  Integers excess;  // how far the last window reaches past the input's end
  bool rounds_up = false;
  for (std::size_t i = 0; i < from.size(); ++i) {
    excess.push_back(((to[i] - 1) * stride[i]) + window[i] - before[i] - from[i]);
    rounds_up = rounds_up || excess[i] > before[i];
  }
  Ref x = w.operand(0);
  Integers after = before;
  for (std::size_t i = 0; rounds_up && i < window.size(); ++i) {
    after[i] = std::clamp<int64_t>(excess[i], 0, before[i]);
    if (excess[i] < 0)
      x = w.add("Slice",
                {x, w.integers({0}), w.integers({excess[i]}), w.integers({static_cast<int64_t>(i) + 2})});
  }
  NodeAttributes attributes{{"kernel_shape", window}, {"strides", stride}, {"pads", joined(before, after)}};
  if (rounds_up) attributes["ceil_mode"] = int64_t{1};
  if (node.op == "max_pool") return {w.add("MaxPool", {x}, attributes)};
  const bool is_padded = std::ranges::max(before) > 0;
  attributes["count_include_pad"] = is_padded ? node.integer("count_padding") : 0;
  return {w.add("AveragePool", {x}, attributes)};
}

/// Resizes by explicit indices, as with a fractional scale a runtime may pick other neighbours than Sluice.
Ref nearest_neighbours(Writer& w, const Sizes& from, const Sizes& to) {
  Ref x = w.input(0);
  for (std::size_t i = 0; i < to.size(); ++i) {
    const Ref places = w.add(
        "Range", {w.scalar(0, DType::int64), w.squeeze(w.sizes({to[i]}), 0), w.scalar(1, DType::int64)});
    const Ref picks = w.add("Div", {w.add("Mul", {places, w.sizes({from[i]})}), w.sizes({to[i]})});
    x = w.add("Gather", {x, picks}, {{"axis", static_cast<int64_t>(i) - std::ssize(to)}});
  }
  return x;
}

Refs resize(Writer& w) {
  const Sizes& to = w.node().option("sizes").sizes;
  const Sizes from(w.in(0).shape.end() - std::ssize(to), w.in(0).shape.end());
  const bool is_linear = w.node().flag("linear");
  const auto is_multiple = [](Size a, Size b) {
    return a.is_fixed() && b.is_fixed() && b.example % a.example == 0;
  };
  if (!is_linear && !std::ranges::equal(from, to, is_multiple)) return {nearest_neighbours(w, from, to)};
  NodeAttributes attributes{{"mode", is_linear ? "linear" : "nearest"}};
  attributes["coordinate_transformation_mode"] = !is_linear                       ? "asymmetric"
                                                 : w.node().flag("align_corners") ? "align_corners"
                                                                                  : "half_pixel";
  if (!is_linear) attributes["nearest_mode"] = "floor";
  if (w.in(0).shape.size() == to.size() + 2)
    return {w.add("Resize", {w.operand(0), {}, {}, w.sizes(w.out().shape)}, attributes)};
  const Ref images = as_rows(w, w.operand(0), joined({1}, fixed(from)));
  const Ref count = w.add("Gather", {w.add_as(DType::int64, "Shape", {images}), w.integers({0})});
  const Ref sizes = w.add("Concat", {count, w.integers(joined({1}, fixed(to)))}, {{"axis", int64_t{0}}});
  return {w.reshape(w.add("Resize", {images, {}, {}, sizes}, attributes), w.out().shape)};
}

Refs batch_norm(Writer& w) {
  return {w.add("BatchNormalization", {w.operand(0), w.operand(1), w.operand(2), w.operand(3), w.operand(4)},
                {{"epsilon", epsilon_of(w)}, {"momentum", static_cast<float>(w.node().number("momentum"))}})};
}

Refs layer_norm(Writer& w) {
  require(w.in(1).rank() > 0, "it normalises over no axis");
  return {w.add("LayerNormalization", {w.operand(0), w.operand(1), w.operand(2)},
                {{"axis", int64_t{-w.in(1).rank()}}, {"epsilon", epsilon_of(w)}})};
}

/// Exports group norm as an instance norm in which each group is one channel.
Refs group_norm(Writer& w) {
  const Sizes& shape = w.in(0).shape;
  const Size groups{w.node().integer("groups")};
  const Ref x = w.add("Reshape", {w.operand(0), w.integers({0, groups.example, -1})});
  const Ref standard =
      w.add("InstanceNormalization",
            {x, w.full({groups}, w.scalar(1, x.dtype)), w.full({groups}, w.scalar(0, x.dtype))},
            {{"epsilon", epsilon_of(w)}});
  Sizes spread(shape.size() - 1, {1});
  spread[0] = shape[1];
  const Ref scaled = w.add("Mul", {w.reshape(standard, shape), w.reshape(w.operand(1), spread)});
  return {w.add("Add", {scaled, w.reshape(w.operand(2), spread)})};
}

Translation along_axis(const char* op) {
  return [=](Writer& w) { return Refs{w.add(op, {w.operand(0)}, {{"axis", w.node().integer("axis")}})}; };
}

/// Exports cross-entropy, whose second output only the backward pass uses.
Refs cross_entropy(Writer& w) {
  const Ref labels = w.unsqueeze(w.cast(w.input(1), DType::int64), 1);
  const Ref picked =
      w.add("GatherElements", {w.add("LogSoftmax", {w.operand(0)}), labels}, {{"axis", int64_t{1}}});
  return {w.add("Neg", {w.squeeze(picked, 1)})};
}

Refs align_regions(Writer& w) {
  const Integers size = spatial(w.out());
  const Ref images =
      w.cast(w.add("Gather", {w.input(1), w.scalar(0, DType::int64)}, {{"axis", int64_t{1}}}), DType::int64);
  const Ref boxes = w.add("Gather", {w.operand(1), w.integers({1, 2, 3, 4})}, {{"axis", int64_t{1}}});
  return {w.add(
      "RoiAlign", {w.operand(0), boxes, images},
      {{"coordinate_transformation_mode", w.node().flag("aligned") ? "half_pixel" : "output_half_pixel"},
       {"output_height", size[0]},
       {"output_width", size[1]},
       {"sampling_ratio", w.node().integer("samples")},
       {"spatial_scale", static_cast<float>(w.node().number("scale"))}})};
}

/// The weights keep Sluice's layout. Nodes that runtimes constant-fold put their gates in ONNX's order.
Refs recurrent(Writer& w) {
  const bool is_lstm = w.node().op == "lstm";
  const Integers gates = is_lstm ? Integers{0, 3, 1, 2} : Integers{1, 0, 2};
  const Size rows = w.in(2).shape[0];
  const auto reordered = [&](std::size_t index) {
    if (!w.input(index).is_given()) return w.full({{1}, rows}, w.scalar(0, working_type(w.out().dtype)));
    const Ref blocks =
        w.add("Gather",
              {w.add("Reshape", {w.operand(index), w.integers({std::ssize(gates), -1})}), w.integers(gates)});
    return w.add("Reshape", {blocks, w.integers(joined({1}, fixed(w.in(index).shape)))});
  };
  const auto state = [&](std::size_t index) {
    return w.input(index).is_given() ? w.unsqueeze(w.operand(index), 0) : Ref();
  };
  const bool has_bias = w.input(3).is_given() || w.input(4).is_given();
  const Ref lengths = w.cast(w.input(7), DType::int32);
  NodeAttributes attributes{{"hidden_size", fixed(w.in(2).shape)[1]},
                            {"direction", w.node().flag("reverse") ? "reverse" : "forward"}};
  if (!is_lstm) attributes["linear_before_reset"] = int64_t{1};
  Refs results =
      w.add_several(is_lstm ? 3 : 2, is_lstm ? "LSTM" : "GRU",
                    {w.operand(0), reordered(1), reordered(2),
                     has_bias ? w.add("Concat", {reordered(3), reordered(4)}, {{"axis", int64_t{1}}}) : Ref(),
                     lengths, state(5), state(6)},
                    attributes);
  results[0] = w.squeeze(results[0], 1);
  for (std::size_t i = 1; i < results.size(); ++i) {
    results[i] = w.squeeze(results[i], 0);
    if (!lengths.is_given() || !w.input(4 + i).is_given()) continue;
    // An empty sequence keeps its state, which ONNX Runtime would clear.
    const Ref has_steps = w.unsqueeze(w.cast(lengths, DType::boolean), 1);
    results[i] = w.add_as(results[i].dtype, "Where", {has_steps, results[i], w.operand(4 + i)});
  }
  return results;
}

}  // namespace

void add_layers(Translations& table) {
  table["linear"] = linear;
  table["matmul"] = matmul;
  table["conv"] = table["conv_transpose"] = convolution;
  table["max_pool"] = table["avg_pool"] = pool;
  table["global_avg_pool"] = [](Writer& w) { return Refs{w.add("GlobalAveragePool", {w.operand(0)})}; };
  table["resize"] = resize;
  table["roi_align"] = align_regions;
  table["batch_norm"] = batch_norm;
  table["layer_norm"] = layer_norm;
  table["group_norm"] = group_norm;
  table["softmax"] = along_axis("Softmax");
  table["log_softmax"] = along_axis("LogSoftmax");
  table["cross_entropy_rows"] = cross_entropy;
  table["lstm"] = table["gru"] = recurrent;
}

}  // namespace sluice::detail::onnx
