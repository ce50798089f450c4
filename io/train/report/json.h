#pragma once

#include <sluice/train/history.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace sluice::training::detail {

using Json = nlohmann::ordered_json;

/// Formats JSON on one line. A path or a name need not be UTF-8, but JSON must, so a bad byte becomes U+FFFD.
inline std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline std::string valid_utf8(const std::string& text) { return Json::parse(json_text(text)); }

inline Json to_json(const std::vector<Setting>& settings) {
  Json all = Json::object();
  for (const Setting& setting : settings) all[setting.name] = setting.value;
  return all;
}

}  // namespace sluice::training::detail
