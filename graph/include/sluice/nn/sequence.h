// Declares the sequence layers. Their weights have PyTorch's layouts and a uniform initialisation.
#pragma once

#include <sluice/nn/layers.h>
#include <sluice/ops/sequence.h>

namespace sluice::nn {

struct RecurrentOptions {
  int layers = 1;
  /// Makes each layer also run backwards, and concatenates the outputs of the two directions.
  bool bidirectional = false;
  /// Dropout is applied between the layers, in training mode.
  double dropout = 0;
  bool bias = true;
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};

/// This is the base class of `Lstm` and `Gru`. Layer 0 has "weight_ih_l0", "weight_hh_l0", "bias_ih_l0" and
/// "bias_hh_l0", and the same names with "_reverse" for its second direction.
class Recurrent : public Module {
 public:
  /// Given only x (steps, N, inputs), it returns the last layer's output.
  using Module::operator();
  /// The state's arrays are (layers·directions, N, hidden), and zeros if undefined. For `lengths`, see
  /// `sluice::RecurrentOptions`.
  RecurrentResult operator()(const Array& x, const RecurrentState& initial, const Array& lengths = {},
                             Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  friend class Lstm;
  friend class Gru;
  Recurrent(bool has_cell, std::int64_t inputs, std::int64_t hidden, const RecurrentOptions& options,
            Where where);
  RecurrentResult run(const Array& x, const RecurrentState& initial, const Array& lengths);

  bool has_cell_;
  RecurrentOptions options_;
  std::vector<RecurrentWeights> weights_;
};

/// Runs a stack of `lstm` layers, as PyTorch's `nn.LSTM` does.
class Lstm : public Recurrent {
 public:
  Lstm(std::int64_t inputs, std::int64_t hidden, const RecurrentOptions& options = {},
       Where where = Where::current())
      : Recurrent(true, inputs, hidden, options, where) {}
};

/// Runs a stack of `gru` layers, as PyTorch's `nn.GRU` does.
class Gru : public Recurrent {
 public:
  Gru(std::int64_t inputs, std::int64_t hidden, const RecurrentOptions& options = {},
      Where where = Where::current())
      : Recurrent(false, inputs, hidden, options, where) {}
};

struct MultiHeadAttentionOptions {
  /// See `AttentionOptions`. Dropout is applied in training mode.
  bool causal = false;
  double dropout = 0;
  bool bias = true;
  std::optional<CausalAlignment> alignment{};
  /// See `LinearOptions`.
  DType dtype = DType::float32;
};

/// Computes `attention` with several heads. Has the linear layers "query", "key", "value" and "output".
class MultiHeadAttention : public Module {
 public:
  MultiHeadAttention(std::int64_t width, std::int64_t heads, const MultiHeadAttentionOptions& options = {},
                     Where where = Where::current());

  /// Given only x (N, tokens, width), the layer computes self-attention.
  using Module::operator();
  /// The mask broadcasts to (N, heads, queries, keys), so a padding mask is (N, 1, 1, keys).
  Array operator()(const Array& query, const Array& key, const Array& value, const Array& mask = {},
                   Where where = Where::current());

 protected:
  Array forward(const Array& x) override;

 private:
  Array attend(const Array& query, const Array& key, const Array& value, const Array& mask);

  std::int64_t heads_;
  MultiHeadAttentionOptions options_;
  Linear* query_;
  Linear* key_;
  Linear* value_;
  Linear* output_;
};

}  // namespace sluice::nn
