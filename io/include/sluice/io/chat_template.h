#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace sluice::io {

/// Holds one turn of a conversation.
struct ChatMessage {
  /// Most models know "system", "user" and "assistant".
  std::string role;
  std::string content;
};

struct ChatOptions {
  /// Ends the text with the start of an assistant's turn, for the model to go on from.
  bool add_generation_prompt = false;
};

/// Turns a conversation into the text that a chat model was trained on, as transformers'
/// `apply_chat_template(tokenize=False)` does. Any number of threads may use it at once. Macros and tools are
/// not supported. A template may have 1 MiB, a million iterations and 64 MiB of output.
class ChatTemplate {
 public:
  /// Reads a Hugging Face model folder's chat_template.jinja, or else the template in its
  /// tokenizer_config.json. Throws if there is none, or if it has syntax that is not supported.
  explicit ChatTemplate(const std::filesystem::path& folder);

  /// Returns whether the folder has a template. Throws if its tokenizer_config.json is damaged.
  [[nodiscard]] static bool exists_in(const std::filesystem::path& folder);

  /// Returns the text. It holds the special tokens, so a tokenizer should add no more. Throws if there are no
  /// messages, or if the template refuses them, exceeds a limit or reaches something that is not supported.
  [[nodiscard]] std::string render(std::span<const ChatMessage> messages,
                                   const ChatOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace sluice::io
