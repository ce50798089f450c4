#pragma once

#include <sluice/train.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

namespace sluice::training::detail {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Writes the log to stderr and, if that is a terminal, keeps a progress bar below it.
class Console {
 public:
  /// Only one of a job's ranks sets `speaks` and prints.
  Console(bool speaks, LogStyle style);
  ~Console() { hide_bar(); }
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  /// These throw if stderr cannot be written.
  void log(const std::string& line) const;
  void warn(const std::string& line) const;
  /// Logs each line of `text`.
  void log_lines(const std::string& text) const;

  [[nodiscard]] bool has_bar() const { return has_bar_; }
  /// Call it as each step ends. The speed is measured from the end of the first step, to exclude warm-up.
  void progress(std::int64_t done, std::int64_t total);
  /// Sets the text that follows the bar.
  void set_caption(std::string caption) { caption_ = std::move(caption); }
  /// Erases the bar until it is next drawn, so that other code can print.
  void hide_bar() noexcept;

 private:
  void print(const char* level, const std::string& line) const;

  bool speaks_;
  LogStyle style_;
  bool has_bar_;
  std::string bar_;
  std::string caption_;
  /// This is 0 until a step has ended.
  std::int64_t first_step_ = 0;
  Stopwatch since_first_step_;
  Stopwatch since_drawn_;
};

}  // namespace sluice::training::detail
