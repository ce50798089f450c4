#include "io/text/postprocessors.h"

namespace sluice::detail::text {
namespace {

Frame read_template(const Json& step) {
  Frame frame;
  int texts = 0;
  for (const Json& piece : list(step, "single")) {
    if (piece.contains("Sequence")) {
      const auto name = setting<std::string>(member(piece, "Sequence"), "id");
      if (name != "A") refuse("sequence", name);
      ++texts;
      continue;
    }
    const auto name = setting<std::string>(member(piece, "SpecialToken"), "id");
    const Json& token = member(member(step, "special_tokens"), name);
    if (token.is_null()) throw Error(fmt::format("{:?} is not among the special_tokens", name));
    for (const std::int64_t id : setting<Ids>(token, "ids"))
      (texts == 0 ? frame.before : frame.after).push_back(id);
  }
  if (texts != 1) throw Error(fmt::format("a template that holds the text {} times is not supported", texts));
  return frame;
}

Ids read_named_id(const Json& step, std::string_view key) {
  const Json& pair = list(step, key);
  if (pair.size() != 2 || !pair[1].is_number_unsigned())
    throw Error(fmt::format("\"{}\" is not a token and its id", key));
  return {pair[1].get<std::int64_t>()};
}

}  // namespace

Frame read_postprocessor(const Json& root) {
  std::vector<Frame> frames;
  for (const Json* step : steps_of(root, "processors")) {
    // ByteLevel, like the last two settings of RobertaProcessing, changes only offsets.
    if (is_step(*step, "ByteLevel", {"add_prefix_space", "trim_offsets", "use_regex"})) continue;
    if (is_step(*step, "TemplateProcessing", {"single", "pair", "special_tokens"})) {
      frames.push_back(read_template(*step));
    } else if (is_step(*step, "BertProcessing", {"cls", "sep"}) ||
               is_step(*step, "RobertaProcessing", {"cls", "sep", "add_prefix_space", "trim_offsets"})) {
      frames.push_back({read_named_id(*step, "cls"), read_named_id(*step, "sep")});
    } else {
      refuse("post-processor", setting<std::string>(*step, "type"));
    }
  }
  if (frames.size() > 1) throw Error("more than one step that adds tokens is not supported");
  return frames.empty() ? Frame{} : frames[0];
}

}  // namespace sluice::detail::text
