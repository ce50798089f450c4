// Turns text into token ids and back, as a `tokenizer.json` of Hugging Face's `tokenizers` describes.
//
//   const io::Tokenizer tokenizer("SmolLM2-135M-Instruct");
//   const std::vector<std::int64_t> ids = tokenizer.encode("Hello, world");
//   const std::string text = tokenizer.decode(ids);
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::io {

struct EncodeOptions {
  /// Adds the tokens that the file puts around a text, such as [CLS] and [SEP]. Special tokens that are
  /// spelled out in the text are recognised either way.
  bool add_special_tokens = true;
};

struct TextDecodeOptions {
  bool skip_special_tokens = true;
};

/// Holds a BPE or WordPiece tokenizer. Copies share their state, and any number of threads may use it at
/// once. BPE may be byte-level, or have byte fallback. The ids are those of `tokenizers`, but for a few rare
/// characters on which the two libraries' Unicode tables differ.
class Tokenizer {
 public:
  /// Reads a `tokenizer.json`, or the one in a folder. Throws, naming it, for a model, step or setting that
  /// is not supported.
  explicit Tokenizer(const std::filesystem::path& file_or_folder);

  /// Returns the ids of a text. It neither truncates nor pads: the file's `truncation` and `padding` are
  /// settings for batches. Throws, giving the byte offset, if the text is not UTF-8.
  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text,
                                                 const EncodeOptions& options = {}) const;
  /// Returns the text of the ids. Bytes that make no character become U+FFFD. Throws if an id has no token.
  [[nodiscard]] std::string decode(std::span<const std::int64_t> ids,
                                   const TextDecodeOptions& options = {}) const;

  /// Returns the id of a token, if any. It takes the token as the file spells it, such as "Ġthe".
  [[nodiscard]] std::optional<std::int64_t> id_of(std::string_view token) const;
  /// Returns the token as the file spells it. Throws if the id has no token.
  [[nodiscard]] std::string token_of(std::int64_t id) const;
  /// Returns one more than the largest id, counting added tokens.
  [[nodiscard]] std::int64_t size() const;

 private:
  friend class TextStream;
  struct State;
  std::shared_ptr<const State> state_;
};

/// Decodes ids one at a time, in linear time. The pieces are whole UTF-8, and join to what `decode` gives for
/// the context and the ids, less the start that this shares with the text of the context alone. One thread at
/// a time may use a stream.
class TextStream {
 public:
  /// `context` holds the ids that came before, such as a prompt.
  explicit TextStream(Tokenizer tokenizer, std::span<const std::int64_t> context = {},
                      const TextDecodeOptions& options = {});
  TextStream(TextStream&&) noexcept;
  TextStream& operator=(TextStream&&) noexcept;
  ~TextStream();

  /// Returns the text that no later id can change, which may be none. So a run of byte tokens such as <0xE2>
  /// comes out with the token after it.
  std::string push(std::int64_t id);
  /// Returns the text that was held back, and ends the stream: `push` then throws.
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::io
