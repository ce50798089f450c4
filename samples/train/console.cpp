#include "train/console.h"

#include <fmt/format.h>

#include <cstdio>

namespace sluice::training {

void Console::log(const std::string& line) const {
  if (speaks_) fmt::print(stderr, "INFO:root:{}\n", line);
}

void Console::warn(const std::string& line) const {
  if (speaks_) fmt::print(stderr, "WARNING:root:{}\n", line);
}

std::string_view without_line(std::string_view message) {
  const std::size_t place = message.rfind(" (at ");
  const bool has_line = place != std::string_view::npos && message.ends_with(')') &&
                        message.find(".cpp:", place) != std::string_view::npos;
  return has_line ? message.substr(0, place) : message;
}

}  // namespace sluice::training
