#include "train/report/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <sstream>

namespace sluice::training {
namespace {

constexpr const char* kEraseLine = "\r\033[K";
constexpr std::int64_t kBarWidth = 24;
constexpr double kRedrawSeconds = 0.1;

std::string clock_time(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

Console::Console(bool speaks) : speaks_(speaks), terminal_(speaks && isatty(STDERR_FILENO) == 1) {}

Console::~Console() {
  if (!bar_.empty()) std::fputs(kEraseLine, stderr);
}

void Console::print(const char* level, const std::string& line) const {
  if (speaks_) fmt::print(stderr, "{}{}:root:{}\n{}", bar_.empty() ? "" : kEraseLine, level, line, bar_);
}

void Console::log(const std::string& line) const { print("INFO", line); }

void Console::warn(const std::string& line) const { print("WARNING", line); }

void Console::log_lines(const std::string& text) const {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) log(line);
}

void Console::progress(std::int64_t done, std::int64_t total) {
  if (first_step_ == 0) {
    first_step_ = done;
    since_first_step_ = {};
  }
  if (!terminal_ || (done > first_step_ && done < total && since_drawn_.seconds() < kRedrawSeconds)) return;
  since_drawn_ = {};
  bar_ = fmt::format("{:3}% [{:<{}}] step {}/{}", 100 * done / total,
                     std::string(kBarWidth * done / total, '='), kBarWidth, done, total);
  if (done > first_step_) {
    const double pace = since_first_step_.seconds() / static_cast<double>(done - first_step_);
    bar_ += fmt::format(", {} left", clock_time(pace * static_cast<double>(total - done)));
  }
  fmt::print(stderr, "{}{}", kEraseLine, bar_);
}

std::string_view without_line(std::string_view message) {
  const std::size_t place = message.rfind(" (at ");
  const bool has_line = place != std::string_view::npos && message.ends_with(')') &&
                        message.find(".cpp:", place) != std::string_view::npos;
  return has_line ? message.substr(0, place) : message;
}

}  // namespace sluice::training
