#include "train/examples.h"

#include <fmt/format.h>
#include <sluice/error.h>
#include <sluice/io/chat_template.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "train/files.h"
#include "train/flags/words.h"

namespace sluice::training {
namespace {

using Json = nlohmann::json;
using Names = std::initializer_list<std::string_view>;

constexpr const char* kBlank = " \t\n";

/// Returns the member that has one of the names in any letter case, or null. Throws if there are two.
const Json* member(const Json& object, Names names) {
  const Json* found = nullptr;
  std::string name;
  for (const auto& [key, value] : object.items()) {
    if (value.is_null() || std::ranges::count(names, lower_case(key)) == 0) continue;
    if (found != nullptr) throw Error(fmt::format("it has both {:?} and {:?}; keep one", name, key));
    found = &value;
    name = key;
  }
  return found;
}

/// A spreadsheet turns an answer such as 42 into a number.
std::string text_of(const Json* value, std::string_view what) {
  if (value == nullptr) throw Error(fmt::format("it has no {}", what));
  if (value->is_structured())
    throw Error(fmt::format("its {} must be text, but is an {}", what, value->type_name()));
  return value->is_string() ? value->get<std::string>() : value->dump();
}

class Reader {
 public:
  explicit Reader(const ExampleSource& source) : source_(source) {}

  void add_text(std::string_view text, bool ends) {
    const Tokens tokens = source_.tokenizer.encode(text);
    text_.insert(text_.end(), tokens.begin(), tokens.end());
    if (ends && source_.end_token) text_.push_back(*source_.end_token);
  }

  void add_record(const Json& record) {
    if (!record.is_object())
      throw Error(fmt::format("it must be a JSON object, but is {}", record.type_name()));
    if (const Json* messages = member(record, {"messages", "conversations"})) return add_chat(*messages);
    const Json* answer = member(record, {"answer", "completion", "response", "output"});
    const Json* prompt = member(record, {"prompt", "question", "instruction"});
    const Json* input = member(record, {"input", "context"});
    if (answer == nullptr && prompt == nullptr) {
      return add_text(text_of(member(record, {"text"}), R"("text", "prompt" and "answer", or "messages")"),
                      true);
    }
    std::string asked = text_of(prompt != nullptr ? prompt : input, R"("prompt")");
    if (prompt != nullptr && input != nullptr && !text_of(input, "input").empty())
      asked += "\n\n" + text_of(input, "input");
    add_answer(asked, text_of(answer, R"("answer" or "completion")"));
  }

  std::vector<Example> finish(const std::string& file, const Console& console) {
    for (std::int64_t first = 0; first + 1 < std::ssize(text_); first += source_.piece) {
      const auto start = text_.begin() + first;
      const std::int64_t count = std::min(source_.piece, std::ssize(text_) - 1 - first);
      examples_.push_back({{start, start + count}, {start + 1, start + 1 + count}});
    }
    if (shortened_ > 0)
      console.warn(fmt::format("{}: {} examples are longer than --seq-len {}, and lose their ends", file,
                               shortened_, source_.longest));
    if (dropped_ > 0)
      console.warn(
          fmt::format("{}: {} examples have no token of an answer within --seq-len {}, and are left out",
                      file, dropped_, source_.longest));
    if (empty_ > 0)
      console.warn(fmt::format("{}: {} answers are empty, and teach the model to say nothing", file, empty_));
    if (examples_.empty()) throw Error(file + ": it has nothing to learn from");
    return std::move(examples_);
  }

 private:
  /// The two are encoded as one text, so a space between them joins the answer's first word, as it did in
  /// pretraining.
  void add_answer(const std::string& prompt, const std::string& answer) {
    if (answer.find_first_not_of(kBlank) == std::string::npos) ++empty_;
    const std::string_view asked = std::string_view(prompt).substr(0, prompt.find_last_not_of(' ') + 1);
    Tokens tokens = source_.tokenizer.encode(prompt + answer);
    const Tokens start = source_.tokenizer.encode(asked);
    if (source_.end_token && (tokens.empty() || tokens.back() != *source_.end_token))
      tokens.push_back(*source_.end_token);
    Tokens labels = tokens;
    std::fill(labels.begin(), std::ranges::mismatch(labels, start).in1, kIgnored);
    add(tokens, labels);
  }

  /// An answer is the part of the whole chat's tokens that the assistant's turn adds to its prompt.
  void add_chat(const Json& list) {
    if (!list.is_array()) throw Error("its messages must be an array");
    const std::map<std::string, std::string> aliases{{"human", "user"}, {"gpt", "assistant"}};
    std::vector<io::ChatMessage> messages;
    for (const Json& message : list) {
      if (!message.is_object()) throw Error("each message must be an object");
      if (member(message, {"tool_calls"}) != nullptr) throw Error("tool calls are not supported");
      const std::string role =
          lower_case(text_of(member(message, {"role", "from"}), R"("role" in a message)"));
      messages.push_back({aliases.contains(role) ? aliases.at(role) : role,
                          text_of(member(message, {"content", "value"}), R"("content" in a message)")});
    }
    if (!template_) template_.emplace(source_.model);
    const auto encode = [&, &chat = *template_](std::size_t count, bool prompts) {
      return source_.tokenizer.encode(
          chat.render(std::span(messages).first(count), {.add_generation_prompt = prompts}),
          {.add_special_tokens = false});
    };
    if (std::ranges::count(messages, "assistant", &io::ChatMessage::role) == 0)
      throw Error("none of its messages is the assistant's");
    const Tokens tokens = encode(messages.size(), false);
    const auto shared = [&](const Tokens& start) {
      return std::ranges::mismatch(tokens, start).in1 - tokens.begin();
    };
    Tokens labels(tokens.size(), kIgnored);
    for (std::size_t turn = 0; turn < messages.size(); ++turn) {
      if (messages[turn].role != "assistant") continue;
      const Tokens through = encode(turn + 1, false);
      const std::int64_t begin = turn == 0 ? 0 : shared(encode(turn, true));
      const std::int64_t end = shared(through);
      if (end + 1 < std::ssize(through))
        throw Error(
            "the chat template rewrites earlier turns, so the answers cannot be found; give each answer its "
            "own line");
      for (std::int64_t at = begin; at < end; ++at) labels[at] = tokens[at];
    }
    add(tokens, labels);
  }

  void add(const Tokens& tokens, const Tokens& labels) {
    if (!source_.may_cut && std::ssize(tokens) - 1 > source_.longest)
      throw Error(fmt::format(
          "it needs {} positions, but the model has {}; shorten it, or give --seq-len to cut such examples",
          tokens.size() - 1, source_.longest));
    const std::int64_t count = std::min(std::ssize(tokens) - 1, source_.longest);
    if (count <= 0 || std::count(labels.begin() + 1, labels.begin() + 1 + count, kIgnored) == count) {
      ++dropped_;
      return;
    }
    if (count < std::ssize(tokens) - 1) ++shortened_;
    examples_.push_back(
        {{tokens.begin(), tokens.begin() + count}, {labels.begin() + 1, labels.begin() + 1 + count}});
  }

  const ExampleSource& source_;
  std::optional<io::ChatTemplate> template_;
  std::vector<Example> examples_;
  Tokens text_;
  std::int64_t shortened_ = 0;
  std::int64_t dropped_ = 0;
  std::int64_t empty_ = 0;
};

Json parsed(const std::string& text) try { return Json::parse(text); } catch (const Json::exception& error) {
  throw Error(fmt::format("it is not valid JSON: {}", error.what()));
}

enum class Format : std::uint8_t { text, array, lines };

Format format_of(const std::string& file, const std::string& text) {
  const std::string extension = lower_case(std::filesystem::path(file).extension());
  if (extension == ".csv" || extension == ".tsv")
    throw Error(file +
                ": tables are not supported; convert it to JSON Lines, or name it .txt to learn it as text");
  const bool is_named_json = extension.find("json") != std::string::npos;
  const std::size_t start = text.find_first_not_of(kBlank);
  if (start != std::string::npos && text[start] == '[' && (is_named_json || Json::accept(text)))
    return Format::array;
  // Records under a title must not pass for prose.
  std::istringstream lines(text.substr(0, std::size_t{1} << 22U));
  std::string line;
  for (int count = 0; count < 2 && std::getline(lines >> std::ws, line); ++count) {
    if (line.starts_with('{') && Json::accept(line)) return Format::lines;
  }
  return is_named_json ? Format::lines : Format::text;
}

}  // namespace

std::vector<Example> read_examples(const std::string& file, const ExampleSource& source,
                                   const Console& console) {
  const std::string text = read_text(file);
  const Format format = format_of(file, text);
  console.log(
      fmt::format("Reading {} as {}", file,
                  std::array{"plain text", "a JSON array", "JSON Lines"}.at(static_cast<int>(format))));
  Reader reader(source);
  std::string place;
  try {
    if (format == Format::text) {
      reader.add_text(text, false);
    } else if (format == Format::array) {
      for (int index = 0; const Json& record : parsed(text)) {
        place = fmt::format(", record {}", ++index);
        reader.add_record(record);
      }
    } else {
      std::istringstream lines(text);
      int number = 0;
      for (std::string line; std::getline(lines, line);) {
        place = fmt::format(", line {}", ++number);
        if (line.find_first_not_of(kBlank) != std::string::npos) reader.add_record(parsed(line));
      }
    }
  } catch (const Error& error) {
    throw Error(fmt::format("{}{}: {}", file, place, error.what()));
  }
  return reader.finish(file, console);
}

}  // namespace sluice::training
