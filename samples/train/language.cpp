#include "train/language.h"

#include <fmt/format.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "train/files.h"
#include "train/fit.h"
#include "train/json.h"

namespace sluice::training {
namespace {

/// Returns two million characters, of which `distinct` differ.
std::string made_up_text(int distinct) {
  std::string text;
  for (int i = 0; i < 1 << 21; ++i) {
    const unsigned point = 0x10000 + (i % distinct);
    text += static_cast<char>(0xF0U | (point >> 18U));
    for (const unsigned shift : {12, 6, 0}) text += static_cast<char>(0x80U | ((point >> shift) & 0x3FU));
  }
  return text;
}

}  // namespace

void add_flags(Flags& flags, TextOptions& options) {
  if (options.data.empty()) options.data = io::sample_data("kjv/genesis-to-judges.txt");
  flags.add_text("data", options.data, "A text file");
  flags.add_number("seq-len", options.seq_len, {.min = 1}, "Characters in each sample");
  flags.add_number("made-up", options.made_up, {.min = 0, .max = 1 << 20},
                   "Times the model on a made-up text with this many distinct characters; 0 reads --data");
  flags.add_number("held-out", options.held_out, {.min = 1e-6, .max = 0.9},
                   "The share of the text, at its end, that is kept for validation");
}

Corpus::Corpus(const Run& run, const TextOptions& options)
    : Corpus(run, options, options.made_up > 0 ? made_up_text(options.made_up) : read_text(options.data)) {}

Corpus::Corpus(const Run& run, const TextOptions& options, const std::string& text)
    : alphabet(text), training(alphabet.encode(text)), seq_len(options.seq_len) {
  const std::int64_t size = std::ssize(training);
  const auto kept = static_cast<std::int64_t>(options.held_out * static_cast<double>(size));
  const std::int64_t rows = std::int64_t{run.options.batch_size} * run.world.processes();
  if (std::min(kept, size - kept) <= rows) {
    throw Error(
        fmt::format("{}: its {} characters leave {} for training and {} for validation, but each needs more "
                    "than a batch's {} rows",
                    options.data, size, size - kept, kept, rows));
  }
  // Trim the text so that validation's rows cover all of it, and the bigram model sees the same characters.
  held_out.assign(training.end() - kept, training.end() - ((kept - 1) % rows));
  training.resize(size - kept);
}

Feed text_feed(std::span<const std::int64_t> tokens, int length, int rows, int shard, int shards) {
  const std::int64_t stretch = (std::ssize(tokens) - 1) / rows / shards;
  const auto cut = [=](std::int64_t /*epoch*/, std::int64_t index) {
    const std::int64_t count = std::min<std::int64_t>(length, stretch - (index * length));
    const auto windows = [&](int shift) {
      Tokens values;
      for (int row = shard * rows; row < (shard + 1) * rows; ++row) {
        const auto window = tokens.subspan((row * stretch) + (index * length) + shift, count);
        values.insert(values.end(), window.begin(), window.end());
      }
      return array(values, {rows, count});
    };
    Batch batch{windows(0), windows(1)};
    batch.weight = static_cast<double>(rows * count);
    return batch;
  };
  return {(stretch + length - 1) / length, cut};
}

Metric perplexity() {
  return {"perplexity", [](const Record& means) { return std::exp(means.at("loss")); }};
}

void fit_language_model(const Run& run, const Corpus& corpus, Task task) {
  const auto feed = [&](const Tokens& tokens) {
    return text_feed(tokens, corpus.seq_len, batch_of_rank(run.options, run.world), run.world.rank(),
                     run.world.size());
  };
  const auto loss = [&](const Batch& batch) {
    const Array scores = astype(task.model(batch[0]), DType::float32);
    return cross_entropy(scores, to_device(batch[1], scores.device()));
  };
  if (!task.loss) task.loss = loss;
  task.training = feed(corpus.training);
  task.validation = feed(corpus.held_out);
  task.metrics.push_back(perplexity());
  nlohmann::json characters;
  for (std::int64_t token = 0; token < corpus.alphabet.size(); ++token)
    characters.push_back(corpus.alphabet.decode(token));
  task.metadata["alphabet"] = json_text(characters);
  const History history = fit(run, task);
  if (history.records.empty() || history.records.back().kind != Record::Kind::validation) return;
  run.console.log(fmt::format("Held-out perplexity: {:.3f} for {}, {:.3f} for a bigram model",
                              history.validation("perplexity"), task.name,
                              bigram_perplexity(corpus.training, corpus.held_out, corpus.alphabet.size())));
}

}  // namespace sluice::training
