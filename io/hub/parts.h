// These hold a transformer's weights in the form that it computes with.
#pragma once

#include <functional>

#include "io/hub/architecture.h"
#include "io/hub/weight_files.h"
#include "ops/quantization/int8_weights.h"

namespace sluice::detail {

/// Holds a matrix (outputs, inputs), with which it multiplies or from which it picks rows.
struct Projection {
  [[nodiscard]] bool exists() const { return weight.defined() || int8.codes.defined(); }
  [[nodiscard]] Array operator()(const Array& x) const;
  /// Returns float32 rows.
  [[nodiscard]] Array rows(const Array& indices) const;

  /// One of these two is defined.
  Array weight;
  Int8Weight int8;
  Array bias;
  Array lora_a;
  Array lora_b;
  double lora_scale = 0;
};

/// An RMS norm has no beta.
struct NormWeights {
  Array gamma;
  Array beta;
};

struct BlockWeights {
  NormWeights attention_norm;
  Projection query;
  Projection key;
  Projection value;
  Projection attention_output;
  NormWeights mlp_norm;
  Projection gate;
  Projection up;
  Projection down;
};

struct TransformerParts {
  /// Makes an array a parameter of the model, under a dotted name.
  using AddParameter = std::function<Array(const std::string& name, const Array& value)>;

  /// Names an array that `save` writes.
  struct Stored {
    std::string name;
    Array value;
    bool is_transposed = false;
  };

  TransformerParts(const std::filesystem::path& source, const io::TransformerOptions& chosen,
                   const AddParameter& add_parameter);
  void save(const std::filesystem::path& target) const;

  std::filesystem::path folder;
  io::TransformerOptions options;
  Settings config;
  Architecture architecture;

  Projection tokens;
  Array positions;
  Array token_types;
  Array frequencies;
  NormWeights embedding_norm;
  std::vector<BlockWeights> blocks;
  NormWeights final_norm;
  Projection head;

  /// Lists the adapter's arrays with LoRA, and otherwise all the model's.
  std::vector<Stored> stored;
};

inline double alpha_of(const io::LoraOptions& lora) { return lora.alpha.value_or(2.0 * lora.rank); }

}  // namespace sluice::detail
