// Trains a model to predict the next character of a text file.
#pragma once

#include <span>
#include <string>

#include "train/program.h"
#include "train/text.h"

namespace sluice::training {

/// Each member holds the flag of the same name.
struct TextOptions {
  int seq_len = 64;
  double held_out = 0.1;
  std::string data{};
  int made_up = 0;
};

/// If `data` is empty, it defaults to the bundled text.
void add_flags(Flags& flags, TextOptions& options);

/// Holds a tokenised text file, whose end is held out for validation.
struct Corpus {
  /// Throws if either part is too short for the run's batches.
  Corpus(const Run& run, const TextOptions& options);

  Alphabet alphabet;
  Tokens training;
  Tokens held_out;
  int seq_len;

 private:
  Corpus(const Run& run, const TextOptions& options, const std::string& text);
};

/// Cuts `tokens`, which must outlive the feed, into `rows` × `shards` equal segments. A batch (rows, length)
/// holds the next `length` tokens, or what is left, of each segment of this shard, with the following tokens
/// as targets. Each row thus continues where it ended in the previous batch.
Feed text_feed(std::span<const std::int64_t> tokens, int length, int rows, int shard = 0, int shards = 1);

/// Returns the metric "perplexity": e to the power of the mean loss.
Metric perplexity();

/// Trains a model that maps tokens (batch, time) to next-token logits (batch, time, alphabet). It adds the
/// feeds, a loss if it has none, and the metadata "alphabet" to the task. The log ends with a bigram
/// baseline.
void fit_language_model(const Run& run, const Corpus& corpus, Task task);

}  // namespace sluice::training
