// Reads the steps of a tokenizer.json and their settings.
#pragma once

#include <fmt/format.h>
#include <sluice/error.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace sluice::detail::text {

using Json = nlohmann::json;

/// Returns null for a key that is absent.
inline const Json& member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

template <typename Value>
Value setting(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (value.is_null()) throw Error(fmt::format("\"{}\" is missing", key));
  try {
    if (!std::is_same_v<Value, std::size_t> || value.is_number_unsigned()) return value.get<Value>();
  } catch (const Json::type_error&) {  // NOLINT(bugprone-empty-catch): the next line reports it
  }
  throw Error(fmt::format("\"{}\" cannot be this {}", key, value.type_name()));
}

template <typename Value>
Value setting(const Json& object, std::string_view key, Value otherwise) {
  return member(object, key).is_null() ? std::move(otherwise) : setting<Value>(object, key);
}

/// Returns a member that must be an array.
inline const Json& list(const Json& object, std::string_view key) {
  if (!member(object, key).is_array()) throw Error(fmt::format("\"{}\" is not a list", key));
  return member(object, key);
}

[[noreturn]] inline void refuse(std::string_view kind, std::string_view name) {
  throw Error(fmt::format("the {} {:?} is not supported", kind, name));
}

/// Refuses any setting that has a value and is not among `known`.
inline void allow_only(const Json& step, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : step.items()) {
    if (key != "type" && !value.is_null() && std::ranges::find(known, key) == known.end())
      refuse("setting", key);
  }
}

/// Returns whether the step has this type. If so, it may have only the `known` settings.
inline bool is_step(const Json& step, std::string_view type,
                    std::initializer_list<std::string_view> known = {}) {
  if (setting<std::string>(step, "type") != type) return false;
  allow_only(step, known);
  return true;
}

/// Returns the steps in order, with each Sequence replaced by the steps under its `key`.
inline std::vector<const Json*> steps_of(const Json& root, std::string_view key) {
  std::vector<const Json*> steps;
  std::vector<const Json*> waiting;
  if (!root.is_null()) waiting.push_back(&root);
  while (!waiting.empty()) {
    const Json* step = waiting.back();
    waiting.pop_back();
    if (is_step(*step, "Sequence", {key})) {
      const Json& inner = list(*step, key);
      for (std::size_t i = inner.size(); i-- > 0;) waiting.push_back(&inner[i]);
    } else {
      steps.push_back(step);
    }
  }
  return steps;
}

}  // namespace sluice::detail::text
