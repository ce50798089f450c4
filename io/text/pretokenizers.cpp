#include "io/text/pretokenizers.h"

#include <optional>
#include <span>

#include "io/text/pattern.h"
#include "io/text/unicode.h"

namespace sluice::detail::text {
namespace {

constexpr std::string_view kGpt2Words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kPunctuation = R"(\p{P}$+<=>^`|~)";
/// Each step calls the next, so their number bounds the stack.
constexpr std::size_t kMostSteps = 100;

/// Says what becomes of a delimiter, in the order of the names in `read_behavior`.
enum class Behavior { removed, isolated, with_previous, with_next, contiguous };

Behavior read_behavior(const Json& step) {
  constexpr std::array kNames{"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"};
  const auto name = setting<std::string>(step, "behavior", "Isolated");
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) refuse("behavior", name);
  return static_cast<Behavior>(found - kNames.begin());
}

/// Returns whether two neighbouring spans, each a delimiter or not, belong to one piece.
bool joins(Behavior behavior, bool left, bool right) {
  return (behavior == Behavior::with_previous && !left && right) ||
         (behavior == Behavior::with_next && left && !right) ||
         (behavior == Behavior::contiguous && left == right);
}

Pretokenizer splitter(const Pattern& pattern, Behavior behavior, bool inverts = false) {
  return [=](std::string_view text, bool is_first, const PieceSink& sink) {
    std::size_t start = 0;
    std::optional<bool> previous;
    const auto cut = [&](std::size_t end) {
      if (end > start && !(behavior == Behavior::removed && *previous))
        sink(text.substr(start, end - start), is_first && start == 0);
      start = end;
    };
    pattern.scan(text, [&](std::size_t begin, std::size_t, bool is_match) {
      const bool is_delimiter = is_match != inverts;
      if (previous && !joins(behavior, *previous, is_delimiter)) cut(begin);
      previous = is_delimiter;
    });
    cut(text.size());
  };
}

Pretokenizer keeping(std::string_view words) {
  return splitter(Pattern::regex(words), Behavior::removed, true);
}

void prefix_space(std::string_view text, bool is_first, const PieceSink& sink) {
  sink(fmt::format("{}{}", text.starts_with(' ') ? "" : " ", text), is_first);
}

void spell_bytes(std::string_view text, bool is_first, const PieceSink& sink) {
  std::string letters;
  for (const unsigned char byte : text) append(letters, kByteLetters[byte]);
  sink(letters, is_first);
}

void add_metaspace(const Metaspace& settings, std::vector<Pretokenizer>& steps) {
  steps.emplace_back([settings](std::string_view text, bool is_first, const PieceSink& sink) {
    std::string marked = Pattern::literal(" ").replace(text, settings.mark);
    const bool prepends = settings.prepends == "always" || (settings.prepends == "first" && is_first);
    if (prepends && !marked.starts_with(settings.mark)) marked.insert(0, settings.mark);
    sink(marked, is_first);
  });
  if (settings.splits) steps.push_back(splitter(Pattern::literal(settings.mark), Behavior::with_next));
}

void add_step(const Json& step, std::vector<Pretokenizer>& steps) {
  const auto type = setting<std::string>(step, "type");
  if (is_step(step, "ByteLevel", {"add_prefix_space", "trim_offsets", "use_regex"})) {
    if (setting<bool>(step, "add_prefix_space")) steps.emplace_back(prefix_space);
    if (setting(step, "use_regex", true)) steps.push_back(keeping(kGpt2Words));
    steps.emplace_back(spell_bytes);
  } else if (type == "Metaspace") {
    add_metaspace(Metaspace(step), steps);
  } else if (is_step(step, "Split", {"pattern", "behavior", "invert"})) {
    steps.push_back(splitter(Pattern::of(step), read_behavior(step), setting(step, "invert", false)));
  } else if (is_step(step, "Digits", {"individual_digits"})) {
    const bool is_individual = setting<bool>(step, "individual_digits");
    steps.push_back(splitter(Pattern::regex(is_individual ? R"(\p{N})" : R"(\p{N}+)"), Behavior::isolated));
  } else if (is_step(step, "Punctuation", {"behavior"})) {
    steps.push_back(splitter(Pattern::regex(fmt::format("[{}]", kPunctuation)), read_behavior(step)));
  } else if (is_step(step, "BertPreTokenizer")) {
    steps.push_back(keeping(fmt::format(R"([{0}]|[^\s{0}]+)", kPunctuation)));
  } else if (is_step(step, "Whitespace")) {
    steps.push_back(keeping(R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)"));
  } else if (is_step(step, "WhitespaceSplit")) {
    steps.push_back(keeping(R"(\S+)"));
  } else {
    refuse("pre-tokenizer", type);
  }
}

void run(std::span<const Pretokenizer> steps, std::string_view text, bool is_first, const PieceSink& sink) {
  if (steps.empty()) return sink(text, is_first);
  const auto rest = [&](std::string_view piece, bool starts) { run(steps.subspan(1), piece, starts, sink); };
  steps[0](text, is_first, std::cref(rest));
}

}  // namespace

Metaspace::Metaspace(const Json& step)
    : mark(setting<std::string>(step, "replacement")),
      prepends(setting<std::string>(step, "prepend_scheme", "always")),
      splits(setting(step, "split", true)) {
  allow_only(step, {"replacement", "prepend_scheme", "split", "add_prefix_space", "str_rep"});
  if (mark.empty() || previous_start(mark, mark.size()) != 0) refuse("replacement", mark);
  if (prepends != "always" && prepends != "first" && prepends != "never") refuse("prepend_scheme", prepends);
  if (!setting(step, "add_prefix_space", true)) prepends = "never";
}

Pretokenizer read_pretokenizer(const Json& root) {
  std::vector<Pretokenizer> steps;
  for (const Json* step : steps_of(root, "pretokenizers")) add_step(*step, steps);
  if (steps.size() > kMostSteps) throw Error(fmt::format("there are more than {} steps", kMostSteps));
  return [steps](std::string_view text, bool is_first, const PieceSink& sink) {
    run(steps, text, is_first, sink);
  };
}

}  // namespace sluice::detail::text
