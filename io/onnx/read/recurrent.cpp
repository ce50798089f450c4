// Imports RNN, GRU and LSTM. The forms that PyTorch has become Sluice's layers, and the others are unrolled.
#include <algorithm>

#include "io/onnx/read/operators.h"

namespace sluice::detail::onnx {
namespace {

using std::int64_t;

enum class Cell : std::uint8_t { plain, gru, lstm };
enum RecurrentInput : std::uint8_t {
  kSteps,
  kInputWeights,
  kHiddenWeights,
  kBiases,
  kLengths,
  kHidden,
  kCell,
  kPeepholes
};
using ActivationNames = std::vector<std::string>;

ActivationNames usual_activations(Cell cell) {
  if (cell == Cell::plain) return {"Tanh"};
  return cell == Cell::gru ? ActivationNames{"Sigmoid", "Tanh"} : ActivationNames{"Sigmoid", "Tanh", "Tanh"};
}

std::string direction_of(const NodeView& node) {
  return node.choice("direction", {"forward", "reverse", "bidirectional"});
}

/// Returns the activations of one direction.
ActivationNames activations_of(const NodeView& node, Cell cell, int64_t pass) {
  ActivationNames usual = usual_activations(cell);
  if (!node.has("activations")) return usual;
  const auto given = node.get<ActivationNames>("activations");
  require(given.size() >= (pass + 1) * usual.size(), "it names too few activations");
  for (const std::string& name : given)
    require(name == "Sigmoid" || name == "Tanh" || name == "Relu", "it has the activation {:?}", name);
  return {given.begin() + (pass * std::ssize(usual)), given.begin() + ((pass + 1) * std::ssize(usual))};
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

/// Runs one direction, a step at a time.
class Unrolled {
 public:
  Unrolled(const Call& x, Cell cell, int64_t pass)
      : x_(x),
        cell_(cell),
        activations_(activations_of(x, cell, pass)),
        inputs_(take(x[kInputWeights], pass)),
        hidden_(take(x[kHiddenWeights], pass)),
        biases_(split(x.has_input(kBiases) ? take(x[kBiases], pass)
                                           : zeros({2 * hidden_.shape()[0]}, {hidden_.dtype(), x.device()}),
                      2)),
        peepholes_(x.has_input(kPeepholes) ? split(take(x[kPeepholes], pass), 3) : Arrays()) {}

  [[nodiscard]] RecurrentResult run(const Array& steps, RecurrentState state, bool reverse) const {
    require(steps.rank() == 3 && steps.shape()[0] > 0, "needs a sequence (steps, N, inputs), but got {}",
            steps.shape());
    require(steps.shape()[0] <= kMostSteps, "it has more than the limit of {} steps", kMostSteps);
    const Array nothing = zeros({steps.shape()[1], hidden_.shape()[-1]}, {steps.dtype(), steps.device()});
    if (!state.hidden.defined()) state.hidden = nothing;
    if (!state.cell.defined()) state.cell = nothing;
    const Arrays sums = unstack(linear(steps, inputs_, biases_[0]), 0);
    Arrays outputs(sums.size());
    for (int64_t turn = 0; turn < std::ssize(sums); ++turn) {
      const int64_t step = reverse ? std::ssize(sums) - 1 - turn : turn;
      RecurrentState next = advance(sums[step], state);
      outputs[step] = next.hidden;
      if (x_.has_input(kLengths)) {
        const Array is_live = expand_dims(x_[kLengths] > step, 1);
        outputs[step] = where(is_live, next.hidden, 0);
        next = {where(is_live, next.hidden, state.hidden), where(is_live, next.cell, state.cell)};
      }
      state = next;
    }
    return {stack(outputs), state};
  }

 private:
  [[nodiscard]] Array activated(std::size_t index, const Array& x) const {
    return activations_[index] == "Sigmoid" ? sigmoid(x) : activations_[index] == "Tanh" ? tanh(x) : relu(x);
  }
  [[nodiscard]] Array gate(std::size_t index, const Array& x) const {
    const double limit = x_.number("clip", 0);
    return activated(index, x_.has("clip") ? clip(x, -limit, limit) : x);
  }

  [[nodiscard]] RecurrentState advance(const Array& from_input, const RecurrentState& state) const {
    const Array from_hidden = linear(state.hidden, hidden_, biases_[1]);
    if (cell_ == Cell::plain) return {gate(0, from_input + from_hidden), state.cell};
    if (cell_ == Cell::lstm) return advance_lstm(split(from_input + from_hidden, 4, 1), state.cell);
    const Arrays first = split(from_input, 3, 1);
    const Arrays second = split(from_hidden, 3, 1);
    const Array update = gate(0, first[0] + second[0]);
    const Array reset = gate(0, first[1] + second[1]);
    const Array recalled = x_.flag("linear_before_reset")
                               ? reset * second[2]
                               : linear(reset * state.hidden, split(hidden_, 3)[2], split(biases_[1], 3)[2]);
    return {((1 - update) * gate(1, first[2] + recalled)) + (update * state.hidden), state.cell};
  }

  /// The gates are in ONNX's order: input, output, forget and cell.
  [[nodiscard]] RecurrentState advance_lstm(const Arrays& sums, const Array& cell) const {
    const auto peeping = [&](std::size_t index, const Array& seen) {
      return gate(0, peepholes_.empty() ? sums[index] : sums[index] + (peepholes_[index] * seen));
    };
    const Array input = peeping(0, cell);
    const Array next =
        ((x_.flag("input_forget") ? 1 - input : peeping(2, cell)) * cell) + (input * gate(1, sums[3]));
    return {peeping(1, next) * activated(2, next), next};
  }

  const Call& x_;
  Cell cell_;
  ActivationNames activations_;
  Array inputs_;
  Array hidden_;
  Arrays biases_;
  Arrays peepholes_;
};

RecurrentResult run_pass(const Call& x, Cell cell, int64_t pass, const Array& steps,
                         const RecurrentState& state) {
  const bool reverse = direction_of(x) == "reverse" || pass == 1;
  const bool is_usual = activations_of(x, cell, pass) == usual_activations(cell) && !x.has("clip");
  if (is_usual && cell == Cell::gru && x.flag("linear_before_reset"))
    return gru(steps, weights_for(x, pass, {1, 0, 2}), state, {x[kLengths], reverse});
  if (is_usual && cell == Cell::lstm && !x.has_input(kPeepholes) && !x.flag("input_forget"))
    return lstm(steps, weights_for(x, pass, {0, 2, 3, 1}), state, {x[kLengths], reverse});
  return Unrolled(x, cell, pass).run(steps, state, reverse);
}

Arrays recurrent(const Call& x, Cell cell) {
  const bool batch_first = x.flag("layout");
  const int state_axis = batch_first ? 1 : 0;
  const Array steps = batch_first ? swapaxes(x[kSteps], 0, 1) : x[kSteps];
  Arrays outputs;
  Arrays hidden;
  Arrays cells;
  for (int64_t pass = 0; pass < (direction_of(x) == "bidirectional" ? 2 : 1); ++pass) {
    const auto state = [&](RecurrentInput index) {
      return x.has_input(index) ? take(x[index], pass, state_axis) : Array();
    };
    const RecurrentResult result = run_pass(x, cell, pass, steps, {state(kHidden), state(kCell)});
    outputs.push_back(result.output);
    hidden.push_back(result.state.hidden);
    cells.push_back(result.state.cell);
  }
  const auto joined_on = [](const Arrays& parts, int axis) {
    return parts.size() == 1 ? expand_dims(parts[0], axis) : stack(parts, axis);
  };
  const Array output = joined_on(outputs, 1);
  return {batch_first ? transpose(output, {2, 0, 1, 3}) : output, joined_on(hidden, state_axis),
          cell == Cell::lstm ? joined_on(cells, state_axis) : Array()};
}

Operator layer_of(Cell cell) {
  return {.run = [=](const Call& x) { return recurrent(x, cell); },
          .inputs = 3,
          .outputs = cell == Cell::lstm ? 3U : 2U,
          .check =
              [=](const NodeView& node) {
                activations_of(node, cell, direction_of(node) == "bidirectional" ? 1 : 0);
              }};
}

}  // namespace

void add_recurrent(Operators& table) {
  table["RNN"] = layer_of(Cell::plain);
  table["GRU"] = layer_of(Cell::gru);
  table["LSTM"] = layer_of(Cell::lstm);
}

}  // namespace sluice::detail::onnx
