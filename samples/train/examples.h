// Reads what a language model is fine-tuned on: plain text, or JSON Lines of texts, of prompts and answers,
// or of chats.
#pragma once

#include <sluice/io/tokenizer.h>

#include <filesystem>
#include <optional>

#include "train/console.h"
#include "train/text.h"

namespace sluice::training {

/// This target has no loss.
inline constexpr std::int64_t kIgnored = -100;

/// Each target is the token after its input, or `kIgnored`.
struct Example {
  Tokens inputs;
  Tokens targets;
};

struct ExampleSource {
  /// The folder has the chat template.
  std::filesystem::path model;
  io::Tokenizer tokenizer;
  /// This ends each answer, and each text of a JSON Lines file.
  std::optional<std::int64_t> end_token;
  /// Texts are joined and cut into pieces of this many inputs.
  std::int64_t piece;
  /// An answer or a chat has at most this many inputs. A longer one is an error, unless `may_cut` is set.
  std::int64_t longest;
  bool may_cut;
};

/// Returns the examples in the file's order, each with at least one target. Errors name the file and the
/// line.
std::vector<Example> read_examples(const std::string& file, const ExampleSource& source,
                                   const Console& console);

}  // namespace sluice::training
