#include "ops/recurrent/recurrence.h"

#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/tape.h"
#include "ops/elementwise/elementwise.h"
#include "ops/matmul/matmul.h"
#include "ops/recurrent/whole_layer.h"

namespace sluice {
namespace detail {
namespace {

void check_call(Cell cell, const Array& x, const RecurrentWeights& weights, const RecurrentState& initial,
                const Array& lengths) {
  require(x.rank() == 3, "needs an input (steps, N, inputs), but got {}", x.shape());
  const Shape& hidden = weights.hidden.shape();
  require(hidden.rank() == 2 && hidden[1] > 0 && hidden[0] == gate_blocks(cell) * hidden[1],
          "the hidden weight must be ({}·H, H), but is {}", gate_blocks(cell), hidden);
  const auto expect = [&](const char* name, const Array& given, const Shape& shape) {
    if (given.defined())
      require(given.shape() == shape, "for the input {} and {} units, {} must be {}, but got {}", x.shape(),
              hidden[1], name, shape, given.shape());
  };
  expect("the input weight", weights.input, {hidden[0], x.shape()[2]});
  expect("the input bias", weights.input_bias, {hidden[0]});
  expect("the hidden bias", weights.hidden_bias, {hidden[0]});
  expect("the hidden state", initial.hidden, {x.shape()[1], hidden[1]});
  expect("the cell state", initial.cell, {x.shape()[1], hidden[1]});
  expect("the lengths", lengths, {x.shape()[1]});
  require(cell == Cell::lstm || !initial.cell.defined(), "has no cell state, but was given one");
  if (lengths.defined()) require_integers(lengths, "lengths");
}

/// Zeroes `x` past each sequence's end, where a NaN would reach the input weight's gradient.
Array without_padding(const Array& x, const Array& lengths) {
  if (!lengths.defined()) return x;
  const Array steps = arange(x.shape()[0], {.device = lengths.device()});
  return masked(x, expand_dims(expand_dims(steps, 1) < lengths, 2));
}

RecurrentResult run_layer(Cell cell, const Array& padded, const RecurrentWeights& weights,
                          const RecurrentState& initial, const RecurrentOptions& options) {
  check_call(cell, padded, weights, initial, options.lengths);
  const Array x = without_padding(padded, options.lengths);
  const DType dtype = require_floats({x, weights.input, weights.hidden, weights.input_bias,
                                      weights.hidden_bias, initial.hidden, initial.cell});
  if (std::optional<RecurrentResult> result = run_whole_layer(cell, x, weights, initial, options))
    return *result;
  // Rounding the saved activations and the state to 16 bits at every step would cost too much precision.
  const DType wide = promote_types(dtype, DType::float32);
  const auto or_zeros = [&](const Array& given, const Shape& shape) {
    return given.defined() ? astype(given, wide) : zeros(shape, {wide, x.device()});
  };
  const Shape& weight = weights.hidden.shape();
  const Shape state{x.shape()[1], weight[1]};
  std::vector<Array> planes{or_zeros(initial.hidden, state)};
  if (cell == Cell::lstm) planes.push_back(or_zeros(initial.cell, state));

  const Array terms = astype(linear(x, weights.input, weights.input_bias), wide);
  Array output;
  if (terms.size() == 0) {
    output = slice(terms, 2, {0, weight[1]});
  } else {
    const Array lengths = options.lengths.defined() ? astype(options.lengths, DType::int64)
                                                    : full({state[0]}, static_cast<double>(x.shape()[0]),
                                                           {DType::int64, x.device()});
    const std::vector<Array> results =
        apply_into(Recurrence(cell, options.reverse, options.lengths.defined()),
                   {terms, astype(weights.hidden, wide), or_zeros(weights.hidden_bias, {weight[0]}),
                    stack(planes), lengths},
                   {});
    output = results[0];
    planes = unstack(results[1]);
  }
  return {astype(output, dtype),
          {astype(planes[0], dtype), cell == Cell::lstm ? astype(planes[1], dtype) : Array()}};
}

RecurrentResult layer(Cell cell, const Array& x, const RecurrentWeights& weights,
                      const RecurrentState& initial, const RecurrentOptions& options) {
  const std::vector operands{x,
                             weights.input,
                             weights.hidden,
                             weights.input_bias,
                             weights.hidden_bias,
                             initial.hidden,
                             initial.cell,
                             options.lengths};
  const std::vector<Array> results = composite_of_several(
      cell == Cell::lstm ? "lstm" : "gru", operands, {{"reverse", options.reverse}}, [&] {
        const RecurrentResult result = run_layer(cell, x, weights, initial, options);
        std::vector arrays{result.output, result.state.hidden};
        if (cell == Cell::lstm) arrays.push_back(result.state.cell);
        return arrays;
      });
  return {results[0], {results[1], cell == Cell::lstm ? results[2] : Array()}};
}

}  // namespace

void require_first_gradient(std::string_view name) {
  require(!is_taping(), "the gradient of {} cannot be differentiated; write the steps with other operators",
          name);
}

void Recurrence::describe(Attributes& attributes) const {
  if (checks_lengths) attributes.add("lengths", 1);
  if (reverse) attributes.add("reverse", 1);
}

std::vector<TensorType> Recurrence::infer(std::span<const TensorType> inputs) const {
  const Shape& terms = inputs[0].shape;
  const std::int64_t units = inputs[1].shape[1];
  const TensorType output = inputs[0].with(Shape{terms[0], terms[1], units});
  return {output, inputs[3], output, output.with(Shape{terms[0], terms[1], kSavedBlocks * units})};
}

double Recurrence::flops(std::span<const TensorType> inputs) const {
  return 2 * static_cast<double>(inputs[0].shape.size()) * static_cast<double>(inputs[1].shape[1]);
}

std::vector<Array> Recurrence::gradient(const Backward& backward) const {
  require_first_gradient(name());
  const Array& before = backward.outputs[2];
  const auto or_zeros = [&](const Array& given, const Shape& shape) {
    return given.defined() ? given : zeros(shape, {before.dtype(), before.device()});
  };
  const std::vector<Array> results =
      apply_into(RecurrenceBackward(cell, reverse),
                 {or_zeros(backward.gradients[0], before.shape()), backward.inputs[1], backward.outputs[3],
                  or_zeros(backward.gradients[1], backward.input_types[3].shape), backward.inputs[4]},
                 {});
  const auto rows = [](const Array& steps) { return reshape(steps, {-1, steps.shape()[2]}); };
  const Array of_hidden_terms = rows(cell == Cell::gru ? results[2] : results[0]);
  std::vector<Array> gradients{results[0], {}, {}, results[1], {}};
  if (backward.wants(1)) gradients[1] = apply(Matmul(true, false), {of_hidden_terms, rows(before)});
  if (backward.wants(2)) gradients[2] = sum(of_hidden_terms, {.axes = {0}});
  return gradients;
}

void RecurrenceBackward::describe(Attributes& attributes) const {
  if (reverse) attributes.add("reverse", 1);
}

std::vector<TensorType> RecurrenceBackward::infer(std::span<const TensorType> inputs) const {
  const TensorType terms = inputs[0].with(Shape{inputs[0].shape[0], inputs[0].shape[1], inputs[1].shape[0]});
  std::vector types{terms, inputs[3]};
  if (cell == Cell::gru) types.push_back(terms);
  return types;
}

}  // namespace detail

RecurrentResult lstm(const Array& x, const RecurrentWeights& weights, const RecurrentState& initial,
                     const RecurrentOptions& options, Where where) {
  return detail::composed("lstm", {x, weights.input, weights.hidden}, where,
                          [&] { return detail::layer(detail::Cell::lstm, x, weights, initial, options); });
}

RecurrentResult gru(const Array& x, const RecurrentWeights& weights, const RecurrentState& initial,
                    const RecurrentOptions& options, Where where) {
  return detail::composed("gru", {x, weights.input, weights.hidden}, where,
                          [&] { return detail::layer(detail::Cell::gru, x, weights, initial, options); });
}

}  // namespace sluice
