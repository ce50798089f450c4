#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace sluice::training {

/// Formats JSON on one line. A path or a name need not be UTF-8, but JSON must, so a bad byte becomes U+FFFD.
template <typename Json>
std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace sluice::training
