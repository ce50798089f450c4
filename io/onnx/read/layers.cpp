// Imports ONNX's matmuls, normalisation, dropout and recurrent layers.

#include "io/onnx/read/operators.h"
#include "ops/core/apply.h"
#include "ops/matmul/matmul.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

/// Implements MatMul. `rewrite` folds a Transpose of the second operand into the attribute `transB`.
Array product_of(const Call& x) {
  if (!x.flag("transB")) return matmul(x[0], x[1]);
  const bool fits = x[0].rank() >= 2 && x[1].rank() >= 2 && x[0].shape()[-1] == x[1].shape()[-1];
  return fits ? matmul_nd(x[0], x[1], true) : matmul(x[0], swapaxes(x[1], -1, -2));
}

Array gemm(const Call& x) {
  const Array a = x.flag("transA") ? swapaxes(x[0], -1, -2) : x[0];
  const double alpha = x.number("alpha", 1);
  const double beta = x.number("beta", 1);
  const bool is_linear = x.flag("transB") && is_floating(a.dtype());
  if (is_linear && alpha == 1 && beta == 1 && x.has_input(2) && x[2].shape() == Shape{x[1].shape()[0]})
    return linear(a, x[1], x[2]);
  // The matmul may overflow before a scale factor shrinks it.
  const auto widen = [&](const Array& values) {
    return alpha == 1 && beta == 1 ? values : to_compute_dtype(values);
  };
  const Array b = widen(x[1]);
  Array y = is_linear ? linear(widen(a), b) : matmul(widen(a), x.flag("transB") ? transpose(b) : b);
  if (alpha != 1) y = y * alpha;
  if (x.has_input(2)) y = y + (beta == 1 ? x[2] : widen(x[2]) * beta);
  return alpha == 1 && beta == 1 ? y : astype(y, a.dtype());
}

/// Builds a softmax operator. Before opset 13, all the axes from `axis` on were flattened into one.
Operator over_rows(decltype(&softmax) function) {
  return {single([=](const Call& x) {
    const Shape shape = x[0].shape();
    const int axis = checked_axis(shape, x.integer("axis", x.opset() < 13 ? 1 : -1));
    if (x.opset() >= 13 || axis == shape.rank() - 1) return function(x[0], axis, Where::current());
    const Shape rows{axes_of(shape, 0, axis).size(), axes_of(shape, axis, shape.rank()).size()};
    return reshape(function(reshape(x[0], rows), 1, Where::current()), shape);
  })};
}

double epsilon_of(const Call& x) { return x.number("epsilon", 1e-5F); }

/// Implements BatchNormalization. Sluice's batch norm keeps float32 statistics for 16-bit inputs.
Array batch_normalized(const Call& x) {
  const DType dtype = promote_types(x[0].dtype(), DType::float32);
  Array mean = x[3];
  Array variance = x[4];
  const BatchNormState state{astype(x[1], dtype), astype(x[2], dtype), astype(mean, dtype),
                             astype(variance, dtype)};
  Array y = batch_norm(x[0], state, {x.training(), x.number("momentum", 0.9F), epsilon_of(x)});
  if (x.training() && mean.dtype() != dtype) {
    mean.assign(state.running_mean);
    variance.assign(state.running_variance);
  }
  return y;
}

void check_batch_norm(const NodeView& node) {
  require(node.flag("spatial", true), "it is not spatial");
  require(!node.flag("training_mode"), "it was exported in training mode");
}

Shape normalized_axes(const Call& x) {
  return axes_of(x[0].shape(), checked_axis(x[0].shape(), x.integer("axis", -1)), x[0].rank());
}

/// A scale or a shift that is only broadcastable to the input is applied after the norm.
Arrays layer_normalized(const Call& x) {
  const Shape last = normalized_axes(x);
  const bool is_ours = x[1].shape() == last && (!x.has_input(2) || x[2].shape() == last);
  const Array gamma = is_ours ? x[1] : ones(last, {x[1].dtype(), x[1].device()});
  Array y = layer_norm(x[0], gamma, is_ours && x.has_input(2) ? x[2] : zeros_like(gamma), epsilon_of(x));
  if (!is_ours) y = x.has_input(2) ? (y * x[1]) + x[2] : y * x[1];
  y = astype(y, x[0].dtype());
  if (x.outputs() == 1) return {y};
  ReduceOptions over{.keepdims = true};
  for (int axis = -gamma.rank(); axis < 0; ++axis) over.axes.push_back(axis);
  const Array wide = astype(x[0], DType::float32);
  const Array centre = mean(wide, over);
  return {y, centre, 1 / sqrt(mean(square(wide - centre), over) + epsilon_of(x))};
}

Array rms_normalized(const Call& x) {
  const Shape last = normalized_axes(x);
  if (x[1].shape() == last) return astype(rms_norm(x[0], x[1], epsilon_of(x)), x[1].dtype());
  return astype(rms_norm(x[0], ones(last, {x[0].dtype(), x[0].device()}), epsilon_of(x)), x[1].dtype()) *
         x[1];
}

/// Implements GroupNormalization. Before opset 21, each group had one scale and one bias.
Array group_normalized(const Call& x) {
  const int64_t channels = x[0].shape()[1];
  const auto spread = [&](const Array& given) {
    return given.size() == channels || given.size() == 0 ? given : repeat(given, channels / given.size(), 0);
  };
  return group_norm(x[0], x.integer("num_groups"), spread(x[1]), spread(x[2]), epsilon_of(x));
}

Arrays dropped(const Call& x) {
  const auto drop = [&](const Array& values) {
    return x.training() ? dropout(values, x.scalar(1, x.number("ratio", 0.5F))) : values;
  };
  if (x.outputs() == 1) return {drop(x[0])};
  const Array factors = drop(ones_like(x[0]));
  return {x[0] * factors, astype(factors != 0, x.opset() < 10 ? x[0].dtype() : DType::boolean)};
}

void check_recurrent(const NodeView& node, const std::vector<std::string>& activations) {
  const auto given = node.get<std::vector<std::string>>("activations", activations);
  for (std::size_t i = 0; i < given.size(); ++i)
    require(given[i] == activations[i % activations.size()], "it has the activation {:?}", given[i]);
  node.choice("direction", {"forward", "reverse", "bidirectional"});
  require(!node.has("clip"), "it clips its gates");
}

void check_lstm(const NodeView& node) {
  check_recurrent(node, {"Sigmoid", "Tanh", "Tanh"});
  require(!node.has_input(7), "it has peepholes");
  require(!node.flag("input_forget"), "it couples its input and forget gates");
}

void check_gru(const NodeView& node) {
  check_recurrent(node, {"Sigmoid", "Tanh"});
  require(node.flag("linear_before_reset"), "it resets before its product");
}

/// Returns one direction's weights. `gates` gives the position in ONNX's order of each of Sluice's gates.
RecurrentWeights weights_for(const Call& x, int64_t direction, const Integers& gates) {
  const auto reordered = [&](const Array& weight) {
    const Arrays blocks = split(weight, std::ssize(gates));
    Arrays ours;
    for (const int64_t place : gates) ours.push_back(blocks[place]);
    return concatenate(ours);
  };
  RecurrentWeights weights{reordered(take(x[1], direction)), reordered(take(x[2], direction))};
  if (!x.has_input(3)) return weights;
  const Arrays biases = split(take(x[3], direction), 2);
  weights.input_bias = reordered(biases[0]);
  weights.hidden_bias = reordered(biases[1]);
  return weights;
}

Arrays recurrent(const Call& x, bool is_lstm) {
  const std::string direction = x.choice("direction", {"forward", "reverse", "bidirectional"});
  const bool batch_first = x.flag("layout");
  const int state_axis = batch_first ? 1 : 0;
  const Array steps = batch_first ? swapaxes(x[0], 0, 1) : x[0];
  Arrays outputs;
  Arrays hidden;
  Arrays cells;
  for (int64_t pass = 0; pass < (direction == "bidirectional" ? 2 : 1); ++pass) {
    const auto state = [&](std::size_t index) {
      return x.has_input(index) ? take(x[index], pass, state_axis) : Array();
    };
    const RecurrentResult result = (is_lstm ? lstm : gru)(
        steps, weights_for(x, pass, is_lstm ? Integers{0, 2, 3, 1} : Integers{1, 0, 2}), {state(5), state(6)},
        {x[4], direction == "reverse" || pass == 1}, Where::current());
    outputs.push_back(result.output);
    hidden.push_back(result.state.hidden);
    cells.push_back(result.state.cell);
  }
  const auto joined_on = [](const Arrays& parts, int axis) {
    return parts.size() == 1 ? expand_dims(parts[0], axis) : stack(parts, axis);
  };
  const Array output = joined_on(outputs, 1);
  return {batch_first ? transpose(output, {2, 0, 1, 3}) : output, joined_on(hidden, state_axis),
          is_lstm ? joined_on(cells, state_axis) : Array()};
}

}  // namespace

void add_layers(Operators& table) {
  table["MatMul"] = {single(product_of), 2};
  table["Gemm"] = {single(gemm), 2};
  table["Softmax"] = over_rows(softmax);
  table["LogSoftmax"] = over_rows(log_softmax);
  table["BatchNormalization"] = {.run = single(batch_normalized), .inputs = 5, .check = check_batch_norm};
  table["LayerNormalization"] = {.run = layer_normalized, .inputs = 2, .outputs = 3};
  table["RMSNormalization"] = {single(rms_normalized), 2};
  table["GroupNormalization"] = {single(group_normalized), 3};
  table["InstanceNormalization"] = {
      single([](const Call& x) { return group_norm(x[0], x[0].shape()[1], x[1], x[2], epsilon_of(x)); }), 3};
  table["Dropout"] = {.run = dropped, .reads = slots(1, 2), .outputs = 2, .creates = true};
  table["LSTM"] = {.run = [](const Call& x) { return recurrent(x, true); },
                   .inputs = 3,
                   .outputs = 3,
                   .check = check_lstm};
  table["GRU"] = {.run = [](const Call& x) { return recurrent(x, false); },
                  .inputs = 3,
                  .outputs = 2,
                  .check = check_gru};
}

}  // namespace sluice::detail::onnx
