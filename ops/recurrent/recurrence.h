// Declares the sequential part of a recurrent layer. The matmuls with the inputs, and those that give the
// weights' gradients, run outside these operators, for all time steps at once.
//
// With T steps, N sequences, H units and B blocks of gates, an LSTM's state is (2, N, H), which is the hidden
// state and then the cell state. A GRU's state is (1, N, H). None of the sizes is 0.
#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

enum class Cell : std::uint8_t { lstm, gru };

constexpr std::int64_t gate_blocks(Cell cell) { return cell == Cell::lstm ? 4 : 3; }
/// Each step saves this many blocks of H activations, called notes, for the backward pass.
inline constexpr std::int64_t kSavedBlocks = 5;

/// Throws if the gradient of the operator `name` would itself be differentiated (double backward).
void require_first_gradient(std::string_view name);

/// (the input projections (T, N, B·H), the hidden weight, its bias, the initial state, int64 lengths) -> (the
/// output, the final state, the hidden state before each step, notes). A bad length raises a `Fault`.
struct Recurrence final : Op {
  Recurrence(Cell kind, bool backwards, bool checks)
      : cell(kind), reverse(backwards), checks_lengths(checks) {}
  [[nodiscard]] std::string_view name() const override { return cell == Cell::lstm ? "lstm" : "gru"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(0, 1, 2, 3),
            .differentiable_outputs = slots(0, 1),
            .precision = Precision::full};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override {
    return {.inputs = slots(1, 4), .outputs = slots(2, 3)};
  }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  Cell cell;
  bool reverse;
  /// Only lengths from the user are checked, since a kernel that checks cannot be captured in a CUDA graph.
  bool checks_lengths;
};

/// (the output's gradient, the hidden weight, notes, the final state's gradient, lengths) -> the gradients of
/// (the input projections, the initial state, a GRU's hidden projections). An LSTM's third equals its first.
struct RecurrenceBackward final : Op {
  RecurrenceBackward(Cell kind, bool backwards) : cell(kind), reverse(backwards) {}
  [[nodiscard]] std::string_view name() const override {
    return cell == Cell::lstm ? "lstm_backward" : "gru_backward";
  }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  Cell cell;
  bool reverse;
};

}  // namespace sluice::detail
