// Exports convolutions, matmuls, pooling, normalisation and recurrent layers as MXNet's operators.
#include <sluice/ops/creation.h>

#include <algorithm>

#include "io/mxnet/export/writer.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

/// Returns the sizes from axis `first` on. Throws if any of them depends on a free axis.
std::vector<int64_t> fixed_from(const ModelValue& value, int first) {
  std::vector<int64_t> sizes;
  for (int axis = first; axis < value.rank(); ++axis) {
    require(value.shape[axis].is_fixed(), "the batch is not where MXNet has it");
    sizes.push_back(value.shape[axis].example);
  }
  return sizes;
}

int64_t size_at(const ModelValue& value, int axis) { return fixed_from(value, axis).front(); }

/// Returns the operands that are present, cast to the dtype of the result.
std::vector<Entry> operands_of(SymbolWriter& out, const ModelNode& node) {
  std::vector<Entry> entries;
  for (const ValueIndex input : node.inputs) {
    if (input != kNoValue) entries.push_back(out.operand(input, out[node.outputs[0]].dtype));
  }
  return entries;
}

Written convolution(SymbolWriter& out, const ModelNode& node) {
  const bool is_transposed = node.op == "conv_transpose";
  AttributeMap attributes{{"kernel", text_of(fixed_from(out[node.inputs[1]], 2))},
                          {"num_filter", text_of(size_at(out[node.outputs[0]], 1))},
                          {"stride", text_of(node.list("stride"))},
                          {"pad", text_of(node.list("padding"))},
                          {"dilate", text_of(node.list("dilation"))},
                          {"num_group", text_of(node.integer("groups"))},
                          {"no_bias", text_of(node.input(2) == kNoValue)}};
  if (is_transposed) attributes["adj"] = text_of(node.list("output_padding"));
  return out.emit(is_transposed ? "Deconvolution" : "Convolution", operands_of(out, node), attributes);
}

Written fully_connected(SymbolWriter& out, const ModelNode& node) {
  const ModelValue& y = out[node.outputs[0]];
  return out.emit("FullyConnected", operands_of(out, node),
                  {{"num_hidden", text_of(size_at(y, y.rank() - 1))},
                   {"no_bias", text_of(node.input(2) == kNoValue)},
                   {"flatten", text_of(y.rank() == 2)}});
}

Written product(SymbolWriter& out, const ModelNode& node) {
  std::vector<Entry> factors = operands_of(out, node);
  const AttributeMap attributes{{"transpose_b", text_of(node.flag("transpose_b"))}};
  if (out[node.inputs[1]].rank() == 2) return out.emit("dot", factors, attributes);
  for (std::size_t i = 0; i < 2; ++i) {
    const Sizes& own = out[node.inputs[i]].shape;
    Sizes whole = out[node.outputs[0]].shape;
    std::copy(own.end() - 2, own.end(), whole.end() - 2);
    factors[i] = out.broadcast(factors[i], own, whole);
  }
  return out.emit("batch_dot", factors, attributes);
}

Written pooling(SymbolWriter& out, const ModelNode& node) {
  const std::vector<int64_t> from = fixed_from(out[node.inputs[0]], 2);
  const std::vector<int64_t> to = fixed_from(out[node.outputs[0]], 2);
  const std::vector<int64_t> window = node.list("window");
  const std::vector<int64_t> stride = node.list("stride");
  const std::vector<int64_t> padding = node.list("padding");
  const bool rounds_up = node.flag("ceil_mode");
  AttributeMap attributes{{"kernel", text_of(window)},
                          {"stride", text_of(stride)},
                          {"pad", text_of(padding)},
                          {"pool_type", node.op == "max_pool" ? "max" : "avg"},
                          {"pooling_convention", rounds_up ? "full" : "valid"}};
  if (node.op == "avg_pool" && !node.flag("count_padding")) attributes["count_include_pad"] = "False";
  Entry y = out.emit("Pooling", operands_of(out, node), attributes);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const int64_t spare = from[axis] + (2 * padding[axis]) - window[axis];
    require(spare >= 0, "its window is larger than its input");
    // MXNet keeps a last window that starts in the padding.
    if (rounds_up && (to[axis] - 1) * stride[axis] < spare)
      y = out.emit("slice_axis", {y},
                   {{"axis", text_of(axis + 2)}, {"begin", "0"}, {"end", text_of(to[axis])}});
  }
  return y;
}

Written global_pooling(SymbolWriter& out, const ModelNode& node) {
  return out.emit("Pooling", operands_of(out, node),
                  {{"kernel", "(1, 1)"}, {"global_pool", "True"}, {"pool_type", "avg"}});
}

Written resizing(SymbolWriter& out, const ModelNode& node) {
  const ModelValue& x = out[node.inputs[0]];
  const std::vector<int64_t> to = node.list("sizes");
  const int first = x.rank() - static_cast<int>(to.size());
  const std::vector<int64_t> from = fixed_from(x, first);
  const bool is_image = x.rank() == 4 && first == 2;
  Entry y = out.operand(node.inputs[0]);
  if (node.flag("linear")) {
    require(is_image, "it interpolates other axes than an image's two");
    return out.emit("_contrib_BilinearResize2D", {y},
                    {{"height", text_of(to[0])},
                     {"width", text_of(to[1])},
                     {"align_corners", text_of(node.flag("align_corners"))}});
  }
  const int64_t scale = to[0] / from[0];
  if (is_image && to[0] == scale * from[0] && to[1] == scale * from[1])
    return out.emit("UpSampling", {y},
                    {{"scale", text_of(scale)}, {"sample_type", "nearest"}, {"num_args", "1"}});
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    std::vector<int64_t> picked;
    for (int64_t i = 0; i < to[axis]; ++i) picked.push_back(i * from[axis] / to[axis]);
    y = out.emit("take", {y, out.constant("indices", array(picked, {to[axis]}, cpu()))},
                 {{"axis", text_of(first + axis)}});
  }
  return y;
}

Written batch_normalization(SymbolWriter& out, const ModelNode& node) {
  for (const std::size_t statistic : {3, 4})
    require(out[node.inputs[statistic]].array.defined(), "its statistics are computed, and not stored");
  // A gamma of ones that is never learned is MXNet's fix_gamma.
  const ModelValue& gamma = out[node.inputs[1]];
  const ModelNode* maker = out.maker_of(node.inputs[1]);
  const bool is_made_of_ones = maker != nullptr && maker->op == "full" && maker->number("value") == 1;
  const bool is_fixed_at_one = gamma.array.defined() && !gamma.options.trainable &&
                               std::ranges::count(gamma.array.to_vector<double>(), 1.0) == gamma.array.size();
  std::vector entries{out.operand(node.inputs[0])};
  entries.push_back(is_made_of_ones ? out.constant("gamma", ones({size_at(gamma, 0)}, {gamma.dtype, cpu()}))
                                    : out.operand(node.inputs[1]));
  for (const std::size_t i : {2, 3, 4}) entries.push_back(out.operand(node.inputs[i]));
  return out.emit("BatchNorm", entries,
                  {{"eps", text_of(node.number("epsilon"))},
                   {"momentum", text_of(node.number("momentum"))},
                   {"fix_gamma", text_of(is_made_of_ones || is_fixed_at_one)}});
}

Written layer_normalization(SymbolWriter& out, const ModelNode& node) {
  const Sizes& shape = out[node.inputs[0]].shape;
  const ModelValue& gamma = out[node.inputs[1]];
  const Sizes row{{Shape(fixed_from(gamma, 0)).size()}};
  Sizes rows(shape.begin(), shape.end() - gamma.rank());
  rows.push_back(row[0]);
  const std::vector<Entry> in = operands_of(out, node);
  const Entry y = out.emit("LayerNorm",
                           {out.reshaped(in[0], shape, rows), out.reshaped(in[1], gamma.shape, row),
                            out.reshaped(in[2], gamma.shape, row)},
                           {{"eps", text_of(node.number("epsilon"))}});
  return out.reshaped(y, rows, shape);
}

Written group_normalization(SymbolWriter& out, const ModelNode& node) {
  const ModelValue& x = out[node.inputs[0]];
  const DType dtype = out[node.outputs[0]].dtype;
  const int64_t groups = node.integer("groups");
  const std::vector<Entry> in = operands_of(out, node);
  const AttributeMap attributes{{"eps", text_of(node.number("epsilon"))}};
  if (groups == size_at(x, 1) && x.rank() > 2) return out.emit("InstanceNorm", in, attributes);

  const Sizes grouped{x.shape[0], {groups}, {Shape(fixed_from(x, 1)).size() / groups}};
  const Entry normal = out.emit("InstanceNorm",
                                {out.reshaped(in[0], x.shape, grouped), out.filled({{groups}}, 1, dtype),
                                 out.filled({{groups}}, 0, dtype)},
                                attributes);
  Sizes spread(x.shape.size(), {1});
  spread[1] = x.shape[1];
  const Entry scaled = out.emit(
      "broadcast_mul", {out.reshaped(normal, grouped, x.shape), out.reshaped(in[1], {x.shape[1]}, spread)});
  return out.emit("broadcast_add", {scaled, out.reshaped(in[2], {x.shape[1]}, spread)});
}

Written recurrent(SymbolWriter& out, const ModelNode& node) {
  constexpr std::size_t kFirstState = 5;
  constexpr std::size_t kLengths = 7;
  require(node.input(kLengths) == kNoValue, "MXNet takes the sequences' lengths only on a GPU");
  const DType dtype = out[node.outputs[0]].dtype;
  const Sizes& state = out[node.outputs[1]].shape;
  const Sizes states{{1}, state[0], state[1]};
  const auto in_order = [&](Entry x) {
    return node.flag("reverse") ? out.emit("reverse", {x}, {{"axis", "0"}}) : x;
  };

  std::vector<Entry> parts;
  for (std::size_t i = 1; i < kFirstState; ++i) {
    parts.push_back(node.input(i) == kNoValue
                        ? out.filled({out[node.inputs[1]].shape[0]}, 0, dtype)
                        : out.emit("Reshape", {out.operand(node.inputs[i], dtype)}, {{"shape", "(-1,)"}}));
  }
  std::vector inputs{
      in_order(out.operand(node.inputs[0], dtype)),
      out.emit("_rnn_param_concat", parts, {{"dim", "0"}, {"num_args", text_of(parts.size())}})};
  for (std::size_t i = 0; i + 1 < node.outputs.size(); ++i) {
    const ValueIndex given = node.input(kFirstState + i);
    inputs.push_back(given == kNoValue ? out.filled(states, 0, dtype)
                                       : out.reshaped(out.operand(given, dtype), state, states));
  }
  const Entry y = out.emit("RNN", inputs,
                           {{"mode", node.op},
                            {"state_size", text_of(state[1].example)},
                            {"num_layers", "1"},
                            {"state_outputs", "True"}});
  std::vector results{in_order(y)};
  for (std::size_t i = 1; i < node.outputs.size(); ++i)
    results.push_back(out.reshaped({y.node, i}, states, state));
  return results;
}

/// Returns a translation to `op` with these attributes, plus the attribute `key` from the node's `option`.
Translation activation(std::string op, AttributeMap attributes = {}, std::string key = {},
                       std::string option = {}) {
  return [op = std::move(op), attributes = std::move(attributes), key = std::move(key),
          option = std::move(option)](SymbolWriter& out, const ModelNode& node) -> Written {
    AttributeMap all = attributes;
    if (!key.empty()) all[key] = text_of(node.number(option));
    return out.emit(op, operands_of(out, node), all);
  };
}

Written hard(SymbolWriter& out, const ModelNode& node) {
  const Entry x = operands_of(out, node)[0];
  const Entry gate = out.emit("hard_sigmoid", {x}, {{"alpha", text_of(1.0 / 6)}, {"beta", "0.5"}});
  return node.op == "hard_swish" ? out.emit("elemwise_mul", {x, gate}) : gate;
}

}  // namespace

Translations layer_translations() {
  return {{"conv", convolution},
          {"conv_transpose", convolution},
          {"linear", fully_connected},
          {"matmul", product},
          {"max_pool", pooling},
          {"avg_pool", pooling},
          {"global_avg_pool", global_pooling},
          {"resize", resizing},
          {"batch_norm", batch_normalization},
          {"layer_norm", layer_normalization},
          {"group_norm", group_normalization},
          {"lstm", recurrent},
          {"gru", recurrent},
          {"relu", activation("Activation", {{"act_type", "relu"}})},
          {"sigmoid", activation("Activation", {{"act_type", "sigmoid"}})},
          {"tanh", activation("Activation", {{"act_type", "tanh"}})},
          {"softplus", activation("Activation", {{"act_type", "softrelu"}})},
          {"gelu", activation("LeakyReLU", {{"act_type", "gelu"}})},
          {"prelu", activation("LeakyReLU", {{"act_type", "prelu"}})},
          {"leaky_relu", activation("LeakyReLU", {{"act_type", "leaky"}}, "slope", "slope")},
          {"elu", activation("LeakyReLU", {{"act_type", "elu"}}, "slope", "alpha")},
          {"softmax", activation("softmax", {}, "axis", "axis")},
          {"log_softmax", activation("log_softmax", {}, "axis", "axis")},
          {"hard_sigmoid", hard},
          {"hard_swish", hard}};
}

}  // namespace sluice::detail::mxnet
