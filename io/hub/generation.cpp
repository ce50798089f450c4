#include <sluice/io/generation.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <cmath>

#include "io/hub/settings.h"
#include "ops/core/checks.h"

namespace sluice::io {
namespace {

using detail::require;
using std::int64_t;

/// Returns an int64 scalar, from the scores (vocabulary).
Array chosen(const Array& logits, const GenerationOptions& options) {
  if (options.temperature == 0) return argmax(logits, 0);
  // With the peak at 0, a tiny temperature cannot overflow.
  const Array scores = (logits - max(logits)) / std::max(options.temperature, 1e-30);
  if (options.top_k == 0 && options.top_p == 1) return categorical(scores);
  auto [best, tokens] =
      topk(scores, options.top_k == 0 ? scores.size() : std::min(options.top_k, scores.size()));
  if (options.top_p < 1) {
    const Array shares = softmax(best);
    best = where(cumsum(shares, 0) - shares < options.top_p, best, -INFINITY);
  }
  return take(tokens, categorical(best), 0);
}

void check(const GenerationOptions& options) {
  require(options.max_tokens >= 0 && options.top_k >= 0 && options.temperature >= 0,
          "max_tokens, top_k and the temperature must not be negative");
  require(options.top_p > 0 && options.top_p <= 1, "top_p must be above 0 and at most 1, but is {}",
          options.top_p);
  require(options.repetition_penalty > 0, "the repetition penalty must be positive, but is {}",
          options.repetition_penalty);
}

}  // namespace

GenerationOptions generation_options_of(const std::filesystem::path& folder) {
  const detail::Settings config(
      folder / (exists(folder / "generation_config.json") ? "generation_config.json" : "config.json"));
  config.expect({{"num_beams", 1},
                 {"no_repeat_ngram_size", 0},
                 {"min_length", 0},
                 {"min_new_tokens", 0},
                 {"typical_p", 1},
                 {"min_p", 0},
                 {"penalty_alpha", 0},
                 {"bad_words_ids", nullptr},
                 {"suppress_tokens", nullptr},
                 {"begin_suppress_tokens", nullptr},
                 {"forced_bos_token_id", nullptr},
                 {"forced_eos_token_id", nullptr},
                 {"sequence_bias", nullptr},
                 {"stop_strings", nullptr}});
  GenerationOptions options{
      .temperature = config.get<bool>("do_sample", false) ? config.get<double>("temperature", 1) : 0,
      .top_k = config.get<int64_t>("top_k", 50),
      .top_p = config.get<double>("top_p", 1),
      .repetition_penalty = config.get<double>("repetition_penalty", 1)};
  constexpr const char* kEnd = "eos_token_id";
  if (config.has(kEnd))
    options.end_tokens = config.json()[kEnd].is_array() ? config.get<std::vector<int64_t>>(kEnd)
                                                        : std::vector{config.get<int64_t>(kEnd)};
  return options;
}

std::vector<int64_t> generate(Transformer& model, std::span<const int64_t> prompt,
                              const GenerationOptions& options,
                              const std::function<void(int64_t)>& on_token) {
  check(options);
  const TransformerSizes& sizes = model.sizes();
  require(!prompt.empty() && std::ssize(prompt) <= sizes.positions,
          "the prompt has {} tokens, but the model takes 1 to {}", prompt.size(), sizes.positions);
  const int64_t most = std::min(options.max_tokens, sizes.positions + 1 - std::ssize(prompt));
  const NoGrad constant;
  model.eval();
  KeyValueCache cache = model.make_cache(1, std::ssize(prompt) + most);
  Array is_seen = zeros({sizes.vocabulary}, {DType::boolean});
  const auto step = compile(
      [&](const Array& tokens, bool chooses) {
        const Array hidden = model(reshape(tokens, {1, -1}), {.cache = &cache});
        const double penalty = options.repetition_penalty;
        if (penalty != 1) is_seen(tokens) = true;
        if (!chooses) return tokens;
        const Array logits = model.logits(hidden(0, -1));
        return reshape(
            chosen(penalty == 1
                       ? logits
                       : where(is_seen, where(logits < 0, logits * penalty, logits / penalty), logits),
                   options),
            {1});
      },
      {.trace_once = true});

  // A long prompt goes in pieces, which bounds the activations.
  constexpr std::size_t kPiece = 512;
  for (; most > 0 && prompt.size() > kPiece; prompt = prompt.subspan(kPiece))
    step(array(prompt.first(kPiece), {kPiece}), false);
  std::vector<int64_t> text;
  for (Array latest = array(prompt, {std::ssize(prompt)}); std::ssize(text) < most;) {
    latest = step(latest, true);
    const auto token = latest.item<int64_t>();
    if (std::ranges::count(options.end_tokens, token) > 0) break;
    text.push_back(token);
    if (on_token) on_token(token);
  }
  return text;
}

}  // namespace sluice::io
