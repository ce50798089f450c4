// The families of transformers differ in a few choices and in their weights' names. One block serves them
// all.
#pragma once

#include <sluice/io/transformer.h>

#include "io/hub/settings.h"

namespace sluice::detail {

/// Holds the names of a family's modules. An empty one does not exist.
struct ModuleNames {
  /// A file may have this before all the names but the head's.
  std::string prefix;
  std::string tokens;
  std::string positions{};
  std::string token_types{};
  std::string embedding_norm{};
  std::string final_norm{};
  /// A block's names follow this, its number and a dot.
  std::string blocks;
  std::string attention_norm;
  /// Without `key` and `value`, this computes all three.
  std::string query;
  std::string key{};
  std::string value{};
  std::string attention_output;
  std::string mlp_norm;
  std::string gate{};
  std::string up;
  std::string down;
};

struct Architecture : io::TransformerSizes {
  enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu };

  /// Throws on a family or a setting that is not supported.
  explicit Architecture(const Settings& config);

  ModuleNames names;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t hidden = 0;
  std::int64_t token_types = 0;
  Activation activation = Activation::gelu;
  double epsilon = 0;
  bool has_rms_norm = false;
  /// Each norm follows its residual sum, and does not precede its branch.
  bool has_post_norm = false;
  /// The file holds the blocks' matrices as (inputs, outputs).
  bool is_transposed = false;
  bool has_tied_head = true;
  bool has_query_bias = true;
  bool has_output_bias = true;
  bool has_mlp_bias = true;
  /// These are empty without rotary embeddings.
  std::vector<float> frequencies;
  /// The layers from `first_sliding` on see only a window.
  std::optional<std::int64_t> window;
  std::int64_t first_sliding = 0;
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double residual_dropout = 0;
};

}  // namespace sluice::detail
