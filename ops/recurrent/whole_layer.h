// Runs a float32 recurrent layer as one cuDNN call, including the input matmuls and the weights' gradients.
// It runs only forwards in time over sequences of equal length; `Recurrence` handles all other cases.
#pragma once

#include <sluice/ops/sequence.h>

#include "ops/recurrent/recurrence.h"

namespace sluice::detail {

/// None of the sizes is 0. One vector holds the input weight, the hidden weight, and then their biases.
struct RnnShape {
  Cell cell;
  std::int64_t steps;
  std::int64_t sequences;
  std::int64_t inputs;
  std::int64_t units;
  bool tf32;

  [[nodiscard]] std::int64_t rows() const { return gate_blocks(cell) * units; }
  [[nodiscard]] std::int64_t weights() const { return rows() * (inputs + units + 2); }
};

/// (x, the weights, int32 lengths, the hidden state, an LSTM's cell state) -> (the output, cuDNN's reserve
/// space for the backward pass, the final hidden state, an LSTM's final cell state).
struct WholeLayer final : Op {
  WholeLayer(const RnnShape& layer, std::int64_t notes) : form(layer), note_bytes(notes) {}
  [[nodiscard]] std::string_view name() const override { return form.cell == Cell::lstm ? "lstm" : "gru"; }
  void describe(Attributes& attributes) const override { attributes.add("tf32", form.tf32 ? 1 : 0); }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(0, 1, 3, 4), .differentiable_outputs = slots(0, 2, 3)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> /*inputs*/) const override {
    return static_cast<double>(form.steps * form.sequences) * static_cast<double>(form.weights());
  }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override {
    return {.inputs = kAllSlots, .outputs = slots(0, 1)};
  }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  RnnShape form;
  std::int64_t note_bytes;
};

/// (x, the weights, lengths, the output, the reserve space, the output's gradient, and for each state its
/// initial value and its final value's gradient) -> the gradients of (x, the weights, each initial state).
struct WholeLayerBackward final : Op {
  explicit WholeLayerBackward(const RnnShape& layer) : form(layer) {}
  [[nodiscard]] std::string_view name() const override {
    return form.cell == Cell::lstm ? "lstm_backward" : "gru_backward";
  }
  void describe(Attributes& attributes) const override { attributes.add("tf32", form.tf32 ? 1 : 0); }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  RnnShape form;
};

/// The module that registers the two kernels also registers a function that returns the size of their reserve
/// space in bytes, or nothing if they cannot run the layer. `register_layer_library` returns true.
using ReserveSpaceBytes = std::optional<std::int64_t> (*)(const RnnShape& form, Device device);
bool register_layer_library(ReserveSpaceBytes note_bytes) noexcept;

/// Runs a layer whose arguments have been validated, or returns nothing if cuDNN cannot be used for it.
std::optional<RecurrentResult> run_whole_layer(Cell cell, const Array& x, const RecurrentWeights& weights,
                                               const RecurrentState& initial,
                                               const RecurrentOptions& options);

}  // namespace sluice::detail
