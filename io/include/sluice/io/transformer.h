// Loads, runs, fine-tunes and saves a transformer from a Hugging Face folder. See docs/language-models.md.
#pragma once

#include <sluice/nn/module.h>
#include <sluice/ops/loss.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sluice::detail {
struct TransformerParts;
}  // namespace sluice::detail

namespace sluice::io {

/// Gives each projection of each block a trainable term, x·Aᵀ·Bᵀ·alpha / rank. B starts at 0.
struct LoraOptions {
  int rank = 8;
  /// This defaults to twice the rank.
  std::optional<double> alpha{};
};

struct TransformerOptions {
  /// The matrices are stored in this type. A 16-bit type also multiplies in it, and freezes the loaded
  /// weights.
  DType dtype = DType::float32;
  /// Stores the matrices in 8 bits instead, with a scale for every 64 values, and freezes the loaded weights.
  /// The activations stay in floats.
  bool int8 = false;
  /// Freezes the loaded weights, and adds trainable ones.
  std::optional<LoraOptions> lora{};
  /// Names the folder of a LoRA adapter, from Sluice or `peft`, which is merged into the weights as they
  /// load.
  std::filesystem::path adapter{};
  /// Applies the configuration's dropout in training mode. Attention with dropout stores its scores.
  bool dropout = true;
};

/// Describes a loaded transformer.
struct TransformerSizes {
  /// This is "gpt2", "llama", "mistral", "qwen2" or "bert".
  std::string family;
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t layers = 0;
  /// The model was made for sequences of up to this many tokens.
  std::int64_t positions = 0;
  bool is_causal = true;
};

/// Holds the keys and the values of the tokens so far. A call with a cache writes it in place.
struct KeyValueCache {
  /// Each layer has one of each: (N, capacity, heads, width).
  std::vector<Array> keys;
  std::vector<Array> values;
  /// This int64 scalar counts the tokens. Assign a lower number to forget the later ones.
  Array length;
};

/// Holds what a call may take besides the tokens.
struct TransformerInputs {
  /// This (N, tokens) is 0 for padding, which no token sees. A causal model needs none for padding on the
  /// right.
  Array mask{};
  /// These are BERT's segments, which default to 0.
  Array token_types{};
  /// The tokens follow those in the cache. It takes no mask, and no gradient.
  KeyValueCache* cache = nullptr;
};

/// Runs a pretrained GPT-2, Llama, Mistral, Qwen2 or BERT. The parameters are the weights that can be
/// trained, under their names in the file. Frozen weights are not among them, so they are in no checkpoint.
/// The model starts in evaluation mode, on the default device.
class Transformer : public nn::Module {
 public:
  /// Reads config.json, and the weights in safetensors or pytorch_model.bin, which may be sharded. The rotary
  /// types are "default", "linear" and "llama3". Throws, naming it, on a family, a setting or a weight that
  /// it does not support.
  explicit Transformer(const std::filesystem::path& folder, const TransformerOptions& options = {});

  /// Returns the model's family and sizes.
  [[nodiscard]] const TransformerSizes& sizes() const;

  /// Maps integer tokens (N, tokens) to the last hidden states (N, tokens, width).
  using Module::operator();
  Array operator()(const Array& tokens, const TransformerInputs& inputs, Where where = Where::current());

  // The next three throw unless the model is causal.

  /// Returns the float32 scores (..., vocabulary) of the next token.
  [[nodiscard]] Array logits(const Array& hidden, Where where = Where::current()) const;
  /// Returns the cross-entropy of those scores with the labels, through `linear_cross_entropy`.
  [[nodiscard]] Array loss(const Array& hidden, const Array& labels,
                           const LinearCrossEntropyOptions& options = {},
                           Where where = Where::current()) const;
  /// Returns an empty cache for `batch` sequences of up to `capacity` tokens.
  [[nodiscard]] KeyValueCache make_cache(std::int64_t batch, std::int64_t capacity,
                                         Where where = Where::current()) const;

  /// Writes a folder that `transformers` loads, with the source's tokenizer, or with LoRA an adapter that
  /// `peft` loads. It replaces files of the same names. Throws for the source folder, and for int8 weights
  /// without LoRA.
  void save(const std::filesystem::path& folder) const;

 protected:
  Array forward(const Array& tokens) override;

 private:
  std::shared_ptr<detail::TransformerParts> parts_;
};

}  // namespace sluice::io
