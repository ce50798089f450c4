// These are attention and the recurrent layers. Their conventions and weights follow PyTorch.
#pragma once

#include <sluice/array.h>

#include <optional>

namespace sluice {

/// Says how the queries are aligned with the keys under a causal mask.
enum class CausalAlignment : std::uint8_t {
  /// The first query sees only the first key, as with PyTorch's `is_causal`.
  top_left,
  /// The last query sees all the keys, as in decoding with a cache.
  bottom_right,
};

struct AttentionOptions {
  /// The mask broadcasts to (..., queries, keys). Booleans say which keys a query may see, and floats are
  /// added to the scores. A query that may see no key gives zeros.
  Array mask{};
  /// If this is set, a query may not see the keys after its own position.
  bool causal = false;
  double dropout = 0;
  /// The scale defaults to 1 / sqrt(width).
  std::optional<double> scale{};
  /// A causal call must set the alignment if the numbers of queries and keys differ.
  std::optional<CausalAlignment> alignment{};
  /// A causal query sees at most this many keys, the last of which is its own.
  std::optional<std::int64_t> window{};
  /// For a causal call on a cache, this integer scalar says how many of the keys are filled. The queries are
  /// the last of those, and the rest have no effect. One plan serves all its values.
  Array key_length{};
};

/// Returns softmax(scale·query·keyᵀ)·value, for query (..., queries, width), key (..., keys, width) and value
/// (..., keys, any width). Under a mask, causal or given, a key or a value that is not finite gives NaN for
/// the queries that see it, and has no effect on the other queries. The exception is cuDNN's causal kernel
/// for 16 bits, where it may also reach the queries shortly before those.
///
/// The axis before the tokens holds the heads. Key and value may have fewer, each of which serves a group of
/// consecutive heads of the query. The scores are never stored whole, unless there is dropout, a learned mask
/// or float64.
Array attention(const Array& query, const Array& key, const Array& value,
                const AttentionOptions& options = {}, Where where = Where::current());

struct RotaryOptions {
  /// Pair i turns by base^(−2i / width) for each position.
  double base = 10000;
  /// If this (width / 2) is defined, it gives those angles instead.
  Array frequencies{};
};

/// Applies rotary position embeddings to x (..., width). Elements i and i + width / 2 form a pair, as in
/// Llama. `positions` broadcasts to x's other axes, and has no gradient.
Array rotary(const Array& x, const Array& positions, const RotaryOptions& options = {},
             Where where = Where::current());

/// With H hidden units, each array has blocks of H rows: the input, forget, cell and output gates for an
/// LSTM, and the reset, update and new gates for a GRU.
struct RecurrentWeights {
  /// The weights have the shapes (blocks·H, inputs) and (blocks·H, H).
  Array input;
  Array hidden;
  /// Each bias has the shape (blocks·H), or is undefined.
  Array input_bias{};
  Array hidden_bias{};
};

/// Holds the state of a recurrent layer. Each array is (N, H), and an undefined array stands for zeros. A GRU
/// has no cell state.
struct RecurrentState {
  Array hidden{};
  Array cell{};
};

struct RecurrentOptions {
  /// The lengths are integers (N), from 0 to the number of steps. Past its length, a sequence's input has no
  /// effect, its output is 0 and its state is unchanged.
  Array lengths{};
  /// Runs from the end of each sequence to its start.
  bool reverse = false;
};

/// Holds the outputs of a recurrent layer, and its state after the last step.
struct RecurrentResult {
  /// Holds the hidden state at each step, as (steps, N, H).
  Array output;
  RecurrentState state;
};

/// These run one layer in one direction over x (steps, N, inputs). They have no second-order gradient.
RecurrentResult lstm(const Array& x, const RecurrentWeights& weights, const RecurrentState& initial = {},
                     const RecurrentOptions& options = {}, Where where = Where::current());
RecurrentResult gru(const Array& x, const RecurrentWeights& weights, const RecurrentState& initial = {},
                    const RecurrentOptions& options = {}, Where where = Where::current());

}  // namespace sluice
