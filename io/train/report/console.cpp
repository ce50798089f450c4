#include "io/train/report/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <system_error>

namespace sluice::training::detail {
namespace {

constexpr const char* kEraseLine = "\r\033[K";
constexpr std::int64_t kBarWidth = 24;
constexpr double kRedrawSeconds = 0.1;

std::string clock_time(double seconds) {
  const std::int64_t whole = std::llround(std::min(seconds, 1e15));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void write_to_stderr(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stderr) != text.size())
    throw Error("cannot write the log: " + std::generic_category().message(errno));
}

/// Cuts a line to the terminal's width, since a bar that wraps cannot be erased. Figures after the bar, which
/// two spaces separate, are dropped whole.
std::string fit_to_terminal(const std::string& bar, std::string figures) {
  winsize size{};
  const std::size_t width =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
  while (!figures.empty() && bar.size() + figures.size() > width)
    figures.resize(std::min(figures.rfind("  "), figures.size() - 1));
  return (bar + figures).substr(0, width);
}

}  // namespace

Console::Console(bool speaks, LogStyle style)
    : speaks_(speaks),
      style_(style),
      has_bar_(speaks && style != LogStyle::quiet && isatty(STDERR_FILENO) == 1) {}

void Console::print(const char* level, const std::string& line) const {
  if (speaks_) write_to_stderr(fmt::format("{}{}{}\n{}", bar_.empty() ? "" : kEraseLine, level, line, bar_));
}

void Console::log(const std::string& line) const {
  if (style_ != LogStyle::quiet) print(style_ == LogStyle::mxnet ? "INFO:root:" : "", line);
}

void Console::warn(const std::string& line) const {
  print(style_ == LogStyle::mxnet ? "WARNING:root:" : "Warning: ", line);
}

void Console::log_lines(const std::string& text) const {
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    log(text.substr(start, end - start));
    start = end + 1;
  }
}

void Console::progress(std::int64_t done, std::int64_t total) {
  if (first_step_ == 0) {
    first_step_ = done;
    since_first_step_ = {};
  }
  if (!has_bar_ || (done > first_step_ && done < total && since_drawn_.seconds() < kRedrawSeconds)) return;
  since_drawn_ = {};
  std::string bar = fmt::format("{:3}% [{:<{}}] step {}/{}", 100 * done / total,
                                std::string(kBarWidth * done / total, '='), kBarWidth, done, total);
  if (done > first_step_) {
    const double pace = since_first_step_.seconds() / static_cast<double>(done - first_step_);
    bar += fmt::format(", {} left", clock_time(pace * static_cast<double>(total - done)));
  }
  bar_ = fit_to_terminal(bar, caption_);
  write_to_stderr(kEraseLine + bar_);
}

void Console::hide_bar() noexcept {
  if (!bar_.empty()) std::fputs(kEraseLine, stderr);
  bar_.clear();
}

}  // namespace sluice::training::detail
