#include "io/text/decoders.h"

#include <charconv>
#include <optional>
#include <utility>

#include "io/text/pattern.h"
#include "io/text/pretokenizers.h"
#include "io/text/unicode.h"

namespace sluice::detail::text {
namespace {

using Step = Decoder::Step;

constexpr std::string_view kReplacement = "\uFFFD";

/// Calls `change` with each token, and with whether it is the first of the text.
template <typename Change>
Step each_token(const Change& change) {
  return [change, is_first = true](Tokens& tokens, bool) mutable {
    for (std::string& token : tokens) change(token, std::exchange(is_first, false));
  };
}

/// Returns the bytes that a byte-level token spells. A token with any other character stands for itself.
std::string bytes_of(const std::string& token) {
  static constexpr auto kBytes = [] {
    std::array<int, 0x200> bytes{};
    bytes.fill(-1);
    for (int byte = 0; byte < 256; ++byte) bytes[kByteLetters[byte]] = byte;
    return bytes;
  }();
  std::string bytes;
  for (std::size_t at = 0; at < token.size();) {
    const Code code = next_code(token, at);
    if (code >= std::ssize(kBytes) || kBytes[code] < 0) return token;
    bytes += static_cast<char>(kBytes[code]);
  }
  return bytes;
}

/// Returns how many of the first bytes could start a character, given that they make none.
std::size_t unfinished_size(std::string_view bytes) {
  const auto could_start = [&](std::size_t size) {
    return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
      return code_at(std::string(bytes.substr(0, size)).append(3, filler), 0) >= 0;
    });
  };
  std::size_t size = 0;
  while (size < bytes.size() && could_start(size + 1)) ++size;
  return size;
}

Step byte_level() {
  return [held = std::string()](Tokens& tokens, bool is_last) mutable {
    for (const std::string& token : tokens) held += bytes_of(token);
    std::string text;
    std::string_view rest = held;
    while (true) {
      const std::size_t valid = first_invalid_byte(rest);
      text += rest.substr(0, valid);
      rest.remove_prefix(valid);
      const std::size_t unfinished = unfinished_size(rest);
      if (rest.empty() || (unfinished == rest.size() && !is_last)) break;
      text += kReplacement;
      rest.remove_prefix(std::max<std::size_t>(unfinished, 1));
    }
    held.erase(0, held.size() - rest.size());
    tokens = {std::move(text)};
  };
}

std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

/// One bad byte spoils its whole run of byte tokens, so a run is held until it ends.
Step byte_fallback() {
  return [run = std::string()](Tokens& tokens, bool is_last) mutable {
    Tokens result;
    const auto end_run = [&] {
      if (first_invalid_byte(run) < run.size()) {
        result.insert(result.end(), run.size(), std::string(kReplacement));
      } else if (!run.empty()) {
        result.push_back(run);
      }
      run.clear();
    };
    for (std::string& token : tokens) {
      if (const std::optional<char> byte = fallback_byte(token)) {
        run += *byte;
      } else {
        end_run();
        result.push_back(std::move(token));
      }
    }
    if (is_last) end_run();
    tokens = std::move(result);
  };
}

/// Holds everything back, to pass it on as one token at the end.
Step gather() {
  return [all = std::string()](Tokens& tokens, bool is_last) mutable {
    for (const std::string& token : tokens) all += token;
    tokens.clear();
    if (is_last) tokens.push_back(std::exchange(all, {}));
  };
}

/// With `is_fused`, the tokens are fragments of one.
Step strip(const Json& step, bool is_fused) {
  const auto content = setting<std::string>(step, "content");
  if (content.empty() || previous_start(content, content.size()) != 0) refuse("content", content);
  const auto start = setting<std::size_t>(step, "start");
  const auto stop = setting<std::size_t>(step, "stop");
  return [=, left = start](Tokens& tokens, bool) mutable {
    for (std::string& token : tokens) {
      std::string_view rest = token;
      if (!is_fused) left = start;
      for (; left > 0 && rest.starts_with(content); --left) rest.remove_prefix(content.size());
      if (!rest.empty()) left = 0;
      for (std::size_t i = 0; i < stop && rest.ends_with(content); ++i) rest.remove_suffix(content.size());
      token = std::string(rest);
    }
  };
}

Step wordpiece(const Json& step) {
  std::vector<std::pair<Pattern, std::string_view>> cleanups;
  if (setting<bool>(step, "cleanup")) {
    for (const std::string_view spaced :
         {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " do not", " 's", " 've", " 're"}) {
      const std::string_view tight = spaced == " ' " ? "'" : spaced.substr(1);
      cleanups.emplace_back(Pattern::literal(std::string(spaced)), spaced == " do not" ? " don't" : tight);
    }
  }
  return each_token(
      [cleanups, prefix = setting<std::string>(step, "prefix")](std::string& token, bool is_first) {
        if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
        for (const auto& [pattern, replacement] : cleanups) token = pattern.replace(token, replacement);
      });
}

Step read_token_step(const Json& step) {
  if (is_step(step, "ByteLevel", {"add_prefix_space", "trim_offsets", "use_regex"})) return byte_level();
  if (is_step(step, "ByteFallback")) return byte_fallback();
  if (is_step(step, "WordPiece", {"prefix", "cleanup"})) return wordpiece(step);
  if (is_step(step, "Strip", {"content", "start", "stop"})) return strip(step, false);
  if (is_step(step, "Replace", {"pattern", "content"})) {
    return each_token([pattern = Pattern::of(step), content = setting<std::string>(step, "content")](
                          std::string& token, bool) { token = pattern.replace(token, content); });
  }
  if (const auto type = setting<std::string>(step, "type"); type != "Metaspace") refuse("decoder", type);
  const Metaspace settings(step);
  return each_token(
      [mark = Pattern::literal(settings.mark), drops = settings.prepends != "never"](
          std::string& token, bool is_first) { token = mark.replace(token, is_first && drops ? "" : " "); });
}

}  // namespace

Decoder::Decoder(const Json& root) {
  if (root.is_null()) {
    steps_.push_back(each_token([](std::string& token, bool is_first) {
      if (!is_first) token = ' ' + token;
    }));
  }
  // Fused tokens stay in fragments for as long as the later steps allow, so that a stream need not wait.
  bool is_fused = false;
  for (const Json* step : steps_of(root, "decoders")) {
    if (is_step(*step, "Fuse")) {
      is_fused = true;
    } else if (is_fused && is_step(*step, "Strip", {"content", "start", "stop"}) &&
               member(*step, "stop") == 0) {
      steps_.push_back(strip(*step, true));
    } else {
      if (is_fused) steps_.push_back(gather());
      steps_.push_back(read_token_step(*step));
      is_fused = setting<std::string>(*step, "type") == "ByteLevel";
    }
  }
}

std::string Decoder::feed(Tokens tokens, bool is_last) {
  for (Step& step : steps_) step(tokens, is_last);
  std::string text;
  for (const std::string& token : tokens) text += token;
  return text;
}

}  // namespace sluice::detail::text
