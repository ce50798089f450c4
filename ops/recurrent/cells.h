// Computes one time step of a recurrent layer, for one hidden unit of one sequence. The pointers refer to
// that step's slice of each array.
#pragma once

#include "ops/kernel/math.h"
#include "ops/recurrent/recurrence.h"

namespace sluice::detail {

template <typename T>
SLUICE_HOST_DEVICE T squashed(T x) {
  return (2 * sigmoid_of(2 * x)) - 1;
}

struct StepPlace {
  std::int64_t time;
  std::int64_t sequences;
  std::int64_t units;
  const std::int64_t* lengths;

  [[nodiscard]] SLUICE_HOST_DEVICE bool runs(std::int64_t sequence) const { return time < lengths[sequence]; }
};

/// `notes` saves values for the backward pass. An LSTM saves its four gates and the old cell state. A GRU
/// saves its three gates, the hidden term of the last gate, and the old hidden state.
template <typename T, Cell Kind>
struct StepForward {
  StepPlace at;
  const T* input_terms;
  const T* hidden_terms;
  const T* bias;
  T* state;
  T* output;
  T* before;
  T* notes;

  SLUICE_HOST_DEVICE void operator()(std::int64_t sequence, std::int64_t unit) const {
    update(sequence, unit, at.runs(sequence));
  }
  SLUICE_HOST_DEVICE void update(std::int64_t sequence, std::int64_t unit, bool runs) const {
    const std::int64_t units = at.units;
    const std::int64_t own = (sequence * units) + unit;
    const std::int64_t first = (sequence * (Kind == Cell::lstm ? 4 : 3) * units) + unit;
    T* note = notes + (sequence * kSavedBlocks * units) + unit;
    const T old = state[own];
    T fresh = 0;
    if constexpr (Kind == Cell::lstm) {
      const T in = note[0] = sigmoid_of(term(first, unit, 0));
      const T forget = note[units] = sigmoid_of(term(first, unit, units));
      const T candidate = note[2 * units] = squashed(term(first, unit, 2 * units));
      const T out = note[3 * units] = sigmoid_of(term(first, unit, 3 * units));
      const T old_cell = note[4 * units] = state[(at.sequences * units) + own];
      const T cell = (forget * old_cell) + (in * candidate);
      state[(at.sequences * units) + own] = runs ? cell : old_cell;
      fresh = out * squashed(cell);
    } else {
      const T reset = note[0] = sigmoid_of(term(first, unit, 0));
      const T update = note[units] = sigmoid_of(term(first, unit, units));
      const T memory = note[3 * units] = hidden_terms[first + (2 * units)] + bias[unit + (2 * units)];
      const T candidate = note[2 * units] = squashed(input_terms[first + (2 * units)] + (reset * memory));
      note[4 * units] = old;
      fresh = candidate + (update * (old - candidate));
    }
    before[own] = old;
    state[own] = runs ? fresh : old;
    output[own] = runs ? fresh : T{0};
  }

 private:
  [[nodiscard]] SLUICE_HOST_DEVICE T term(std::int64_t first, std::int64_t unit, std::int64_t block) const {
    return input_terms[first + block] + hidden_terms[first + block] + bias[unit + block];
  }
};

/// Every array except `notes` is a gradient. The hidden state's gradient is `state` plus `through_weight`.
template <typename T, Cell Kind>
struct StepBackward {
  StepPlace at;
  const T* output;
  const T* notes;
  const T* through_weight;
  T* state;
  T* input_terms;
  /// Both get the hidden terms' gradient. Only a GRU writes the first. The step's matmul reads the second.
  T* hidden_terms;
  T* operand;

  SLUICE_HOST_DEVICE void operator()(std::int64_t sequence, std::int64_t unit) const {
    update(sequence, unit, at.runs(sequence));
  }
  SLUICE_HOST_DEVICE void update(std::int64_t sequence, std::int64_t unit, bool runs) const {
    const std::int64_t units = at.units;
    const std::int64_t own = (sequence * units) + unit;
    const std::int64_t first = (sequence * (Kind == Cell::lstm ? 4 : 3) * units) + unit;
    const T* note = notes + (sequence * kSavedBlocks * units) + unit;
    const T carried = state[own] + through_weight[own];
    const T hidden = carried + output[own];
    if constexpr (Kind == Cell::lstm) {
      const T in = note[0];
      const T forget = note[units];
      const T candidate = note[2 * units];
      const T out = note[3 * units];
      const T old_cell = note[4 * units];
      const T shown = squashed((forget * old_cell) + (in * candidate));
      const T carried_cell = state[(at.sequences * units) + own];
      const T cell = carried_cell + (hidden * out * (1 - (shown * shown)));
      write(first, runs, cell * candidate * in * (1 - in));
      write(first + units, runs, cell * old_cell * forget * (1 - forget));
      write(first + (2 * units), runs, cell * in * (1 - (candidate * candidate)));
      write(first + (3 * units), runs, hidden * shown * out * (1 - out));
      state[(at.sequences * units) + own] = runs ? cell * forget : carried_cell;
      state[own] = runs ? T{0} : carried;
    } else {
      const T reset = note[0];
      const T update = note[units];
      const T candidate = note[2 * units];
      const T inner = hidden * (1 - update) * (1 - (candidate * candidate));
      write(first, runs, inner * note[3 * units] * reset * (1 - reset));
      write(first + units, runs, hidden * (note[4 * units] - candidate) * update * (1 - update));
      write(first + (2 * units), runs, inner, reset);
      state[own] = runs ? hidden * update : carried;
    }
  }

 private:
  SLUICE_HOST_DEVICE void write(std::int64_t place, bool runs, T gradient, T hidden_share = 1) const {
    input_terms[place] = runs ? gradient : T{0};
    const T of_hidden = operand[place] = runs ? gradient * hidden_share : T{0};
    if constexpr (Kind == Cell::gru) hidden_terms[place] = of_hidden;
  }
};

/// Computes to = a + b, where a null pointer stands for zeros.
template <typename T>
struct SumInto {
  const T* a;
  const T* b;
  T* to;

  SLUICE_HOST_DEVICE void operator()(std::int64_t i) const {
    to[i] = (a == nullptr ? 0 : a[i]) + (b == nullptr ? 0 : b[i]);
  }
};

}  // namespace sluice::detail
