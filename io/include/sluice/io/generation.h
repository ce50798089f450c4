// Generates tokens with a causal transformer. See docs/language-models.md.
#pragma once

#include <sluice/io/transformer.h>

#include <functional>
#include <span>

namespace sluice::io {

struct GenerationOptions {
  std::int64_t max_tokens = 128;
  /// With 0, the likeliest token is taken.
  double temperature = 0;
  /// Draws only from this many of the likeliest tokens, unless it is 0.
  std::int64_t top_k = 0;
  /// Of those, draws only from the fewest whose probabilities add up to this.
  double top_p = 1;
  /// Divides the positive scores of the tokens so far, and multiplies their negative ones.
  double repetition_penalty = 1;
  /// Any of these ends the text, and is not part of it.
  std::vector<std::int64_t> end_tokens{};
};

/// Returns the options that a folder's generation_config.json asks for, or else its config.json. Throws on a
/// setting that would change the text and is not supported, such as beam search.
GenerationOptions generation_options_of(const std::filesystem::path& folder);

/// Returns the tokens that follow the prompt, and passes each to `on_token` as soon as it is known. It stops
/// early at an end token, or when the model's positions run out. It puts the model in evaluation mode. Draws
/// follow `seed`. One plan serves every token, with a cache that is written in place.
std::vector<std::int64_t> generate(Transformer& model, std::span<const std::int64_t> prompt,
                                   const GenerationOptions& options = {},
                                   const std::function<void(std::int64_t)>& on_token = {});

}  // namespace sluice::io
