// Compares cuDNN's layer with Sluice's own cells. cuDNN takes all weights in one vector, and the cells take
// both states in one array, so the trial uses the same seed to put the same values into each form.
#include "ops/recurrent/layer_trial_cuda.h"

#include <fmt/format.h>

#include <cmath>

#include "ops/cuda/trial/testbed.h"
#include "ops/cuda/trial/trial.h"
#include "ops/matmul/matmul.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail::cuda {
namespace {

/// Holds random arrays twice: separately in `apart`, and concatenated in `joined`.
struct Parts {
  Parts(Testbed& testbed, const TensorType& whole, const std::vector<Shape>& shapes, Noise noise)
      : joined{whole, testbed.poisoned(whole.bytes())} {
    std::int64_t first = 0;
    for (const Shape& shape : shapes) {
      ++noise.seed;
      apart.push_back(testbed.filled(whole.with(shape), noise));
      testbed.fill(joined.slice(first, shape), noise);
      first += shape.size();
    }
  }

  Operand joined;
  std::vector<Operand> apart;
};

Mismatch compare_layers(const WholeLayer& layer, Device device) {
  const auto [cell, steps, sequences, inputs, units, tf32] = layer.form;
  const std::int64_t gates = layer.form.rows();
  const std::int64_t planes = cell == Cell::lstm ? 2 : 1;
  const auto floats = [&](const Shape& shape) { return TensorType{shape, DType::float32, device}; };
  const auto as_rows = [](const Operand& array) {
    return array.slice(0, {array.type.shape[0] * array.type.shape[1], array.type.shape[2]});
  };
  Testbed testbed(device, Testbed::Overflow::to_host);

  // Small weights keep the layer from amplifying rounding errors from step to step.
  const double bound = 1 / std::sqrt(static_cast<double>(std::max(inputs, units) + 1));
  const Parts weights(testbed, floats({layer.form.weights()}),
                      {{gates, inputs}, {gates, units}, {gates}, {gates}}, {10, -bound, bound});
  const std::vector<Shape> state_shapes(planes, Shape{sequences, units});
  const Parts state(testbed, floats({planes, sequences, units}), state_shapes, {20});
  const Parts state_gradient(testbed, state.joined.type, state_shapes, {30});
  const Operand x = testbed.filled(floats({steps, sequences, inputs}), {1});
  const Operand dy = testbed.filled(floats({steps, sequences, units}), {2});
  const auto lengths = [&, all = static_cast<double>(steps), count = sequences](DType dtype) {
    return testbed.filled({{count}, dtype, device}, {0, all, all});
  };

  std::vector operands{x, weights.joined, lengths(DType::int32)};
  operands.insert(operands.end(), state.apart.begin(), state.apart.end());
  const std::vector<Operand> forward = testbed.run(layer, operands);
  operands = {x, weights.joined, operands[2], forward[0], forward[1], dy};
  for (std::int64_t i = 0; i < planes; ++i)
    operands.insert(operands.end(), {state.apart[i], state_gradient.apart[i]});
  const std::vector<Operand> backward = testbed.run(WholeLayerBackward(layer.form), operands);

  Matmul biased(false, true);
  biased.epilogue.bias = 2;
  const Operand terms = testbed.run(biased, {as_rows(x), weights.apart[0], weights.apart[2]})[0];
  const std::vector<Operand> cells = testbed.run(Recurrence(cell, false, false),
                                                 {terms.slice(0, {steps, sequences, gates}), weights.apart[1],
                                                  weights.apart[3], state.joined, lengths(DType::int64)});
  const std::vector<Operand> back =
      testbed.run(RecurrenceBackward(cell, false),
                  {dy, weights.apart[1], cells[3], state_gradient.joined, lengths(DType::int64)});
  const Operand of_inputs = as_rows(back[0]);
  const Operand of_hidden = as_rows(back[cell == Cell::gru ? 2 : 0]);
  const Reduce over_rows(Reduction::sum, slots(0), false);

  // A small layer has few values, so the errors of the results are pooled, as are those of each kind of
  // gradient.
  Deviation results = testbed.compare(forward[0], cells[0]);
  Deviation gradients =
      testbed.compare(backward[0], testbed.run(Matmul(false, false), {of_inputs, weights.apart[0]})[0]);
  for (std::int64_t i = 0; i < planes; ++i) {
    results += testbed.compare(forward[2 + i], cells[1].slice(i * sequences * units, state_shapes[i]));
    gradients += testbed.compare(backward[2 + i], back[1].slice(i * sequences * units, state_shapes[i]));
  }
  Deviation of_weights;
  std::int64_t first = 0;
  for (const Operand& expected :
       {testbed.run(Matmul(true, false), {of_inputs, as_rows(x)})[0],
        testbed.run(Matmul(true, false), {of_hidden, as_rows(cells[2])})[0],
        testbed.run(over_rows, {of_inputs})[0], testbed.run(over_rows, {of_hidden})[0]}) {
    of_weights += testbed.compare(backward[1].slice(first, expected.type.shape), expected);
    first += expected.type.shape.size();
  }

  std::size_t index = 0;
  for (const Deviation& deviation : {results, gradients, of_weights}) {
    constexpr double kSlackOfRecurrence = 4;
    const double tolerance = kSlackOfRecurrence * tolerance_of(DType::float32, tf32);
    if (Mismatch found = mismatch_in(index++, deviation.relative(), tolerance)) return found;
  }
  return std::nullopt;
}

}  // namespace

bool layer_passes_trial(const WholeLayer& layer, Device device) {
  const RnnShape& form = layer.form;
  return is_enabled(FastPath::cudnn_rnn) &&
         passes_trial(
             device,
             {FastPath::cudnn_rnn, to_string(layer),
              fmt::format("({}, {}, {}) with {} units", form.steps, form.sequences, form.inputs, form.units)},
             [&] { return compare_layers(layer, device); });
}

}  // namespace sluice::detail::cuda
