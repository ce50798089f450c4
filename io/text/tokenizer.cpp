#include <sluice/io/tokenizer.h>

#include <limits>
#include <unordered_set>
#include <utility>

#include "io/file.h"
#include "io/text/added_tokens.h"
#include "io/text/decoders.h"
#include "io/text/normalizers.h"
#include "io/text/postprocessors.h"
#include "io/text/unicode.h"

namespace sluice::io {

namespace fs = std::filesystem;
using namespace detail::text;
using detail::with_error_context;

namespace {

/// One call of `encode` remembers the ids of this many words.
constexpr std::size_t kMostCachedWords = 1 << 16;
constexpr std::uint64_t kLargestId = std::numeric_limits<Id>::max() / 2;

Json parse(const fs::path& path) {
  try {
    return Json::parse(detail::read_text(path));
  } catch (const Json::parse_error& error) {
    detail::throw_file_error(path, fmt::format("is not valid JSON at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    detail::throw_file_error(path, "holds a number that is too large");
  }
}

/// Older files do not name their model.
std::string type_of(const Json& model) {
  if (model.contains("type")) return setting<std::string>(model, "type");
  if (model.contains("merges")) return "BPE";
  if (model.contains("max_input_chars_per_word")) return "WordPiece";
  return member(model, "vocab").is_array() ? "Unigram" : "WordLevel";
}

}  // namespace

struct Tokenizer::State {
  explicit State(const fs::path& file) : name(file.string()) {
    const Json root = parse(file);
    if (!member(root, "model").is_object())
      detail::throw_file_error(file, "is not a tokenizer, as it has no model");
    const auto read = [&](std::string_view key, const auto& reader) {
      return with_error_context(fmt::format("{}: {}", name, key), [&] { return reader(member(root, key)); });
    };
    read("model", [&](const Json& part) { read_model(part); });
    normalizer = read("normalizer", read_normalizer);
    pretokenizer = read("pre_tokenizer", read_pretokenizer);
    decoder = read("decoder", [](const Json& part) { return Decoder(part); });
    read("added_tokens", [&](const Json& part) { read_added_tokens(part); });
    frame = read("post_processor", read_postprocessor);
  }

  void read_model(const Json& part) {
    const std::string type = type_of(part);
    if (type != "BPE" && type != "WordPiece") refuse("model", type);
    const Json& entries = member(part, "vocab");
    if (!entries.is_object()) throw Error("\"vocab\" is not a map of tokens to ids");
    for (const auto& [token, id] : entries.items()) {
      if (!id.is_number_unsigned() || id.get<std::uint64_t>() > kLargestId)
        throw Error(fmt::format("the id of {:?} is not a whole number from 0 to {}", token, kLargestId));
      vocabulary[token] = id.get<Id>();
      name_id(id.get<Id>(), token);
    }
    model = type == "BPE" ? read_bpe(part, vocabulary) : read_wordpiece(part, vocabulary);
  }

  void read_added_tokens(const Json& part) {
    // Like `tokenizers`, this numbers new tokens in order, whatever ids the file lists for them.
    auto next = static_cast<Id>(vocabulary.size());
    for (const Json& entry : part) {
      auto content = setting<std::string>(entry, "content");
      allow_only(entry, {"id", "content", "single_word", "lstrip", "rstrip", "normalized", "special"});
      if (content.empty()) continue;
      Id id = find(content);
      if (id == kNoId) id = next++;
      added[content] = id;
      const bool is_special = setting(entry, "special", false);
      if (is_special) special.insert(content);
      const bool is_normalized = setting(entry, "normalized", !is_special);
      if (bool is_first = true; is_normalized) normalizer(content, is_first);
      name_id(id, content);
      (is_normalized ? normalized_tokens : raw_tokens)
          .add(content, {.id = id,
                         .strips_left = setting(entry, "lstrip", false),
                         .strips_right = setting(entry, "rstrip", false),
                         .is_single_word = setting(entry, "single_word", false)});
    }
  }

  void name_id(Id id, const std::string& token) {
    tokens[id] = token;
    size = std::max<std::int64_t>(size, id + 1);
  }

  [[nodiscard]] Id find(std::string_view token) const {
    const Id id = find_id(added, token);
    return id == kNoId ? find_id(vocabulary, token) : id;
  }

  [[nodiscard]] const std::string& token_of(std::int64_t id) const {
    const auto found = tokens.find(id);
    if (found != tokens.end()) return found->second;
    throw Error(fmt::format("{}: no token has the id {}; the ids run from 0 to {}", name, id, size - 1));
  }

  [[nodiscard]] Tokens tokens_of(std::span<const std::int64_t> ids, const TextDecodeOptions& options) const {
    Tokens result;
    for (const std::int64_t id : ids) {
      const std::string& token = token_of(id);
      if (!options.skip_special_tokens || !special.contains(token)) result.push_back(token);
    }
    return result;
  }

  void encode(std::string_view text, Ids& ids) const {
    // The cache says where a word's ids already lie in the result. It belongs to this call, so it needs no
    // lock.
    TextMap<std::pair<std::size_t, std::size_t>> cache;
    const PieceSink encode_word = [&](std::string_view word, bool) {
      if (const auto found = cache.find(word); found != cache.end()) {
        for (std::size_t at = found->second.first; at < found->second.second; ++at) ids.push_back(ids[at]);
        return;
      }
      const std::size_t begin = ids.size();
      model(word, ids);
      if (cache.size() < kMostCachedWords) cache.emplace(word, std::pair(begin, ids.size()));
    };
    const PieceSink split = [&](std::string_view piece, bool is_first) {
      pretokenizer(piece, is_first, encode_word);
    };
    raw_tokens.split(text, true, ids, [&](std::string_view piece, bool is_first) {
      std::string normal(piece);
      normalizer(normal, is_first);
      normalized_tokens.split(normal, is_first, ids, split);
    });
  }

  std::string name;
  Vocabulary vocabulary;
  Vocabulary added;
  std::unordered_map<std::int64_t, std::string> tokens;
  std::unordered_set<std::string> special;
  std::int64_t size = 0;
  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  Pretokenizer pretokenizer;
  Model model;
  Frame frame;
  Decoder decoder;
};

Tokenizer::Tokenizer(const fs::path& file_or_folder) {
  std::error_code reported_by_open;
  const bool is_folder = fs::is_directory(file_or_folder, reported_by_open);
  state_ = std::make_shared<const State>(is_folder ? file_or_folder / "tokenizer.json" : file_or_folder);
}

std::vector<std::int64_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (const std::size_t at = first_invalid_byte(text); at < text.size())
    throw Error(fmt::format("the text to encode is not valid UTF-8 at byte {}", at));
  const Frame& frame = state_->frame;
  Ids ids;
  if (options.add_special_tokens) ids = frame.before;
  with_error_context(state_->name, [&] { state_->encode(text, ids); });
  if (options.add_special_tokens) ids.insert(ids.end(), frame.after.begin(), frame.after.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const std::int64_t> ids, const TextDecodeOptions& options) const {
  return Decoder(state_->decoder).feed(state_->tokens_of(ids, options), true);
}

std::optional<std::int64_t> Tokenizer::id_of(std::string_view token) const {
  const Id id = state_->find(token);
  return id == kNoId ? std::nullopt : std::optional<std::int64_t>(id);
}

std::string Tokenizer::token_of(std::int64_t id) const { return state_->token_of(id); }

std::int64_t Tokenizer::size() const { return state_->size; }

struct TextStream::State {
  std::string feed(std::span<const std::int64_t> ids, bool is_last) {
    std::string text = decoder.feed(tokenizer.state_->tokens_of(ids, options), is_last);
    std::size_t same = std::ranges::mismatch(text, held_context).in1 - text.begin();
    while (same > 0 && is_continuation(text[same])) --same;
    held_context.erase(0, same < text.size() ? std::string::npos : same);
    return text.substr(same);
  }

  Tokenizer tokenizer;
  TextDecodeOptions options;
  Decoder decoder;
  /// The decoder still holds this end of the context's text, which the stream must not repeat.
  std::string held_context{};
  bool is_finished = false;
};

TextStream::TextStream(Tokenizer tokenizer, std::span<const std::int64_t> context,
                       const TextDecodeOptions& options) {
  Decoder decoder = tokenizer.state_->decoder;
  state_ = std::make_unique<State>(State{std::move(tokenizer), options, std::move(decoder)});
  state_->feed(context, false);
  state_->held_context = Decoder(state_->decoder).feed({}, true);
}

TextStream::TextStream(TextStream&&) noexcept = default;
TextStream& TextStream::operator=(TextStream&&) noexcept = default;
TextStream::~TextStream() = default;

std::string TextStream::push(std::int64_t id) {
  if (state_->is_finished) throw Error("an id was pushed to a TextStream after finish");
  return state_->feed({&id, 1}, false);
}

std::string TextStream::finish() {
  return std::exchange(state_->is_finished, true) ? std::string() : state_->feed({}, true);
}

}  // namespace sluice::io
