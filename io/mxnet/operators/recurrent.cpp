// Imports MXNet's fused RNN operator.
#include "io/mxnet/operator.h"

namespace sluice::detail::mxnet {
namespace {

using std::int64_t;

/// Holds the weights of one layer in one direction.
struct Cell {
  RecurrentWeights weights;
  Array projection;
};

class Recurrent {
 public:
  explicit Recurrent(const Node& node)
      : mode_(node.choice("mode", {"lstm", "gru", "rnn_relu", "rnn_tanh"}, false)),
        width_(node.count("state_size")),
        layers_(node.count("num_layers", {}, kMostLayers)),
        directions_(node.flag("bidirectional", false) ? 2 : 1),
        projects_(node.has("projection_size")),
        output_width_(projects_ ? node.count("projection_size") : width_),
        dropout_(node.number("p", 0)),
        has_lengths_(node.flag("use_sequence_length", false)),
        shows_state_(node.flag("state_outputs", false)) {
    node.expect(!projects_ || is_lstm(), "projection_size", "None unless the mode is lstm");
    node.expect(dropout_ >= 0 && dropout_ <= 1, "p", "from 0 to 1");
    if (node.has("lstm_state_clip_min") || node.has("lstm_state_clip_max"))
      cell_bounds_ = {node.number("lstm_state_clip_min"), node.number("lstm_state_clip_max")};
  }

  [[nodiscard]] std::vector<Slot> slots() const {
    std::vector<Slot> all{{"data"}, {"parameters", Slot::Role::weight, nn::init::uniform()}, {"state"}};
    if (is_lstm()) all.push_back({"state_cell"});
    if (has_lengths_) all.push_back({"sequence_length"});
    return all;
  }

  [[nodiscard]] std::size_t outputs() const { return shows_state_ ? 2 + (is_lstm() ? 1 : 0) : 1; }

  /// Returns the shapes of the parts of the packed parameter vector: all the weights, then all the biases.
  [[nodiscard]] std::vector<Shape> packed_shapes(const Shape& x) const {
    require(x.rank() == 3 && x[0] > 0, "needs an input (steps, N, inputs), but got {}", x);
    const int64_t rows = width_ * (is_lstm() ? 4 : (mode_ == "gru" ? 3 : 1));
    std::vector<Shape> shapes;
    for (int64_t cell = 0; cell < cell_count(); ++cell) {
      shapes.push_back({rows, cell < directions_ ? x[2] : directions_ * output_width_});
      shapes.push_back({rows, output_width_});
      if (projects_) shapes.push_back({output_width_, width_});
    }
    shapes.insert(shapes.end(), 2 * cell_count(), {rows});
    return shapes;
  }

  std::vector<Array> operator()(const LayerCall& call) const {
    Array x = call.inputs[0];
    const std::vector<Cell> cells = unpacked(call.inputs[1], x.shape());
    const std::vector<Array> first_hidden = states_of(call.inputs[2], x.shape()[1], output_width_);
    const std::vector<Array> first_cell =
        is_lstm() ? states_of(call.inputs[3], x.shape()[1], width_) : std::vector<Array>(cell_count());
    const Array lengths = has_lengths_ ? indices_of(call.inputs.back()) : Array();
    std::vector<Array> last_hidden;
    std::vector<Array> last_cell;
    for (int64_t layer = 0; layer < layers_; ++layer) {
      if (layer > 0 && call.training && dropout_ > 0) x = dropout(x, dropout_);
      std::vector<Array> halves;
      for (int64_t direction = 0; direction < directions_; ++direction) {
        const int64_t at = (layer * directions_) + direction;
        const RecurrentResult result =
            run(x, cells[at], {first_hidden[at], first_cell[at]}, {lengths, direction == 1});
        halves.push_back(result.output);
        last_hidden.push_back(result.state.hidden);
        last_cell.push_back(result.state.cell);
      }
      x = directions_ == 1 ? halves[0] : concatenate(halves, 2);
    }
    std::vector results{x};
    if (outputs() > 1) results.push_back(stack(last_hidden));
    if (outputs() > 2) results.push_back(stack(last_cell));
    return results;
  }

 private:
  static constexpr int kMostLayers = 1024;

  [[nodiscard]] bool is_lstm() const { return mode_ == "lstm"; }
  [[nodiscard]] int64_t cell_count() const { return layers_ * directions_; }

  [[nodiscard]] std::vector<Cell> unpacked(const Array& packed, const Shape& x) const {
    const std::vector<Shape> shapes = packed_shapes(x);
    std::vector<int64_t> sizes;
    for (const Shape& shape : shapes) sizes.push_back(shape.size());
    const std::vector<Array> parts = split_sizes(packed, sizes);
    std::size_t at = 0;
    const auto next = [&] {
      const std::size_t part = at++;
      return reshape(parts[part], shapes[part]);
    };
    std::vector<Cell> cells(cell_count());
    for (Cell& cell : cells) {
      cell.weights.input = next();
      cell.weights.hidden = next();
      if (projects_) cell.projection = next();
    }
    for (Cell& cell : cells) {
      cell.weights.input_bias = next();
      cell.weights.hidden_bias = next();
    }
    return cells;
  }

  /// Splits an initial state among the cells, broadcasting it if its batch size was left open.
  [[nodiscard]] std::vector<Array> states_of(const Array& given, int64_t batch, int64_t width) const {
    const Shape shape{cell_count(), batch, width};
    require(broadcasts_to(given.shape(), shape), "a first state must have the shape {}, but has {}", shape,
            given.shape());
    return unstack(given.shape() == shape ? given : broadcast_to(given, shape));
  }

  [[nodiscard]] RecurrentResult run(const Array& x, const Cell& cell, const RecurrentState& first,
                                    const RecurrentOptions& options) const {
    if (mode_ == "gru") return gru(x, cell.weights, first, options);
    if (is_lstm() && !projects_ && !cell_bounds_.has_value()) return lstm(x, cell.weights, first, options);
    return step_by_step(x, cell, first, options);
  }

  /// Unrolls the recurrence, for the cell types that have no fused operator.
  [[nodiscard]] RecurrentResult step_by_step(const Array& x, const Cell& cell, RecurrentState state,
                                             const RecurrentOptions& options) const {
    std::vector<Array> steps = unstack(linear(x, cell.weights.input, cell.weights.input_bias));
    for (int64_t count = 0; count < std::ssize(steps); ++count) {
      const int64_t time = options.reverse ? std::ssize(steps) - 1 - count : count;
      Array& step = steps[time];
      const RecurrentState next =
          advance(step + linear(state.hidden, cell.weights.hidden, cell.weights.hidden_bias), cell, state);
      if (!options.lengths.defined()) {
        state = next;
        step = next.hidden;
        continue;
      }
      const Array is_live = expand_dims(options.lengths, 1) > time;
      state = {where(is_live, next.hidden, state.hidden),
               is_lstm() ? where(is_live, next.cell, state.cell) : Array()};
      step = where(is_live, next.hidden, 0);
    }
    return {stack(steps), state};
  }

  [[nodiscard]] RecurrentState advance(const Array& sums, const Cell& cell,
                                       const RecurrentState& state) const {
    if (!is_lstm()) return {.hidden = mode_ == "rnn_relu" ? relu(sums) : tanh(sums)};
    const std::vector<Array> gates = split(sums, 4, 1);
    Array memory = (sigmoid(gates[1]) * state.cell) + (sigmoid(gates[0]) * tanh(gates[2]));
    if (cell_bounds_.has_value()) memory = clip(memory, cell_bounds_->first, cell_bounds_->second);
    const Array hidden = sigmoid(gates[3]) * tanh(memory);
    return {projects_ ? linear(hidden, cell.projection) : hidden, memory};
  }

  std::string mode_;
  int64_t width_;
  int64_t layers_;
  int64_t directions_;
  bool projects_;
  int64_t output_width_;
  double dropout_;
  bool has_lengths_;
  bool shows_state_;
  std::optional<std::pair<double, double>> cell_bounds_;
};

Operator recurrent(const Node& node) {
  const Recurrent layers(node);
  return {.inputs = layers.slots(),
          .run = layers,
          .weight_shapes =
              [layers](const Shape& x) {
                int64_t total = 0;
                for (const Shape& part : layers.packed_shapes(x)) total += part.size();
                return std::vector<Shape>{{total}};
              },
          .outputs = layers.outputs()};
}

const Registration kRecurrent{{{"RNN"}, recurrent}};

}  // namespace
}  // namespace sluice::detail::mxnet
