// Defines the recurrent model that train_lstm trains.
#pragma once

#include <sluice/autograd.h>
#include <sluice/io/onnx.h>
#include <sluice/nn.h>
#include <sluice/ops.h>

#include <limits>
#include <string>
#include <vector>

namespace sluice::models {

struct LstmOptions {
  int layers = 2;
  int hidden = 192;
  int embedding = 48;
  double dropout = 0;
  int pipeline_steps = 16;
};

class LstmModel : public nn::Module {
 public:
  LstmModel(std::int64_t alphabet, int batch, const LstmOptions& options, const std::vector<Device>& devices)
      : embed_(add("embed", nn::Embedding(alphabet, options.embedding))),
        drop_(add("drop", nn::Dropout(options.dropout))),
        piece_(devices.size() > 1 ? options.pipeline_steps : std::numeric_limits<int>::max()) {
    for (int i = 0; i < options.layers; ++i) {
      const OnDevice there(devices[i * devices.size() / options.layers]);
      const Shape state{1, batch, options.hidden};
      layers_.push_back({.lstm = add("lstm" + std::to_string(i + 1),
                                     nn::Lstm(i == 0 ? options.embedding : options.hidden, options.hidden)),
                         .carried = {.hidden = zeros(state), .cell = zeros(state)}});
      if (i + 1 == options.layers) decode_ = &add("decode", nn::Linear(options.hidden, alphabet));
    }
  }

  void forget() {
    for (Layer& layer : layers_) layer.carry({.hidden = zeros({}), .cell = zeros({})});
  }

  /// Returns the recurrent state, named "hidden1", "cell1", "hidden2" and so on.
  [[nodiscard]] std::vector<nn::Buffer> carried() const {
    std::vector<nn::Buffer> all;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      all.push_back({.name = "hidden" + std::to_string(i + 1), .value = layers_[i].carried.hidden});
      all.push_back({.name = "cell" + std::to_string(i + 1), .value = layers_[i].carried.cell});
    }
    return all;
  }

  /// The exported model takes the state as inputs after the tokens, and returns it after the scores.
  void save_onnx(const std::string& path, const Shape& tokens, io::SaveOnnxOptions options) {
    std::vector<Array> examples{zeros(tokens, {.dtype = DType::int64})};
    options.input_names = {"tokens"};
    options.output_names = {"scores"};
    options.batch_axes = {0};
    for (const auto& [name, value] : carried()) {
      examples.push_back(value);
      options.input_names.push_back(name);
      options.output_names.push_back("next_" + name);
      options.batch_axes.emplace_back(1);
    }
    const auto function = [&](const std::vector<Array>& inputs) {
      std::vector<RecurrentState> states;
      for (std::size_t i = 1; i < inputs.size(); i += 2)
        states.push_back({.hidden = inputs[i], .cell = inputs[i + 1]});
      std::vector<Array> outputs{scores(inputs[0], states)};
      for (const RecurrentState& state : states) outputs.insert(outputs.end(), {state.hidden, state.cell});
      return outputs;
    };
    io::save_onnx(path, *this, function, examples, options);
  }

 protected:
  Array forward(const Array& tokens) override {
    std::vector<RecurrentState> states;
    for (const Layer& layer : layers_) {  // copies, as the gradient needs them after `carry`
      states.push_back({.hidden = copy(layer.carried.hidden), .cell = copy(layer.carried.cell)});
    }
    Array result = scores(tokens, states);
    for (std::size_t i = 0; i < layers_.size(); ++i) layers_[i].carry(states[i]);
    return result;
  }

 private:
  /// Pipelining is implicit: a layer's chunk of time steps waits only for the chunk below it and the chunk
  /// before it, and the engine runs whatever is ready.
  Array scores(const Array& tokens, std::vector<RecurrentState>& states) {
    const Array x = embed_(transpose(tokens));
    std::vector<Array> pieces;
    for (std::int64_t start = 0; start < x.shape()[0]; start += piece_) {
      Array piece = slice(x, 0, {.start = start, .stop = start + piece_});
      for (std::size_t i = 0; i < layers_.size(); ++i) {
        const RecurrentResult result = layers_[i].lstm(piece, states[i]);
        piece = drop_(result.output);
        states[i] = result.state;
      }
      pieces.push_back(piece);
    }
    return swapaxes((*decode_)(concatenate(pieces)), 0, 1);
  }

  struct Layer {
    nn::Lstm& lstm;
    /// Holds the state at the end of the last batch. No gradient flows back into that batch.
    RecurrentState carried;

    void carry(const RecurrentState& state) {
      carried.hidden.assign(detach(state.hidden));
      carried.cell.assign(detach(state.cell));
    }
  };

  nn::Module& embed_;
  nn::Module& drop_;
  std::int64_t piece_;
  std::vector<Layer> layers_;
  nn::Module* decode_ = nullptr;
};

}  // namespace sluice::models
