#include <sluice/io/chat_template.h>

#include "io/file.h"
#include "io/text/jinja/render.h"

namespace sluice::io {
namespace {

namespace fs = std::filesystem;
namespace jinja = detail::jinja;
using Json = nlohmann::json;

constexpr const char* kTemplateFile = "chat_template.jinja";
constexpr const char* kConfigFile = "tokenizer_config.json";

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Returns an empty object if there is no such file.
Json read_object(const fs::path& path) {
  if (!is_present(path)) return Json::object();
  Json object = Json::parse(detail::read_text(path), nullptr, false);
  if (!object.is_object()) detail::throw_file_error(path, "is not a JSON object");
  return object;
}

/// Returns null if there is no such member.
const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  return object.contains(key) ? object[key] : kNull;
}

std::string default_template(const Json& entry) {
  if (entry.is_string()) return entry.get<std::string>();
  if (!entry.is_array()) jinja::fail("is neither a string nor a list");
  for (const Json& named : entry) {
    const Json& source = member(named, "template");
    if (member(named, "name") == "default" && source.is_string()) return source.get<std::string>();
  }
  jinja::fail("has no template named \"default\"");
}

void add_special_tokens(const Json& file, jinja::Value& variables) {
  for (const auto& [name, token] : file.items()) {
    if (!name.ends_with("_token")) continue;
    const Json& content = token.is_object() ? member(token, "content") : token;
    if (content.is_string()) variables[name] = content.get<std::string>();
    if (content.is_null()) variables.erase(name);
    if (variables.size() > jinja::kMostKeys) jinja::fail("has more than {} special tokens", jinja::kMostKeys);
  }
}

}  // namespace

struct ChatTemplate::State {
  /// Errors start with this.
  std::string origin;
  jinja::Node program;
  jinja::Value tokens = jinja::Value::object();
};

ChatTemplate::ChatTemplate(const fs::path& folder) {
  auto state = std::make_shared<State>();
  const Json config = read_object(folder / kConfigFile);
  std::string source;
  if (is_present(folder / kTemplateFile)) {
    state->origin = (folder / kTemplateFile).string();
    source = detail::read_text(folder / kTemplateFile);
  } else if (const Json& entry = member(config, "chat_template"); !entry.is_null()) {
    state->origin = (folder / kConfigFile).string() + ": chat_template";
    source = detail::with_error_context(state->origin, [&] { return default_template(entry); });
  } else {
    detail::throw_file_error(folder,
                             fmt::format("has no chat template in {} or {}", kTemplateFile, kConfigFile));
  }
  state->program = detail::with_error_context(state->origin, [&] { return jinja::parse(source); });

  // As in transformers, the older file overrides a configuration that does not list its added tokens.
  const Json older = config.contains("added_tokens_decoder")
                         ? Json::object()
                         : read_object(folder / "special_tokens_map.json");
  detail::with_error_context(folder.string(), [&] {
    add_special_tokens(config, state->tokens);
    add_special_tokens(older, state->tokens);
  });
  state_ = std::move(state);
}

bool ChatTemplate::exists_in(const fs::path& folder) {
  return is_present(folder / kTemplateFile) ||
         !member(read_object(folder / kConfigFile), "chat_template").is_null();
}

std::string ChatTemplate::render(std::span<const ChatMessage> messages, const ChatOptions& options) const {
  if (messages.empty()) throw Error("a chat template needs at least one message");
  jinja::Value variables = state_->tokens;
  variables["tools"] = nullptr;
  variables["documents"] = nullptr;
  variables["add_generation_prompt"] = options.add_generation_prompt;
  jinja::Value& list = variables["messages"];
  for (const ChatMessage& message : messages)
    list.push_back({{"role", message.role}, {"content", message.content}});
  return detail::with_error_context(state_->origin,
                                    [&] { return jinja::render(state_->program, std::move(variables)); });
}

}  // namespace sluice::io
