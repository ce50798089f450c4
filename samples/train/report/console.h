#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace sluice::training {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Writes MXNet's log lines to stderr and, if that is a terminal, keeps a progress bar below them.
class Console {
 public:
  /// Only one of a job's ranks sets `speaks` and prints.
  explicit Console(bool speaks);
  /// Erases the bar.
  ~Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  void log(const std::string& line) const;
  void warn(const std::string& line) const;
  /// Logs each line of `text`.
  void log_lines(const std::string& text) const;
  /// Call it as each step ends. The speed is measured from the end of the first step, to exclude warm-up.
  void progress(std::int64_t done, std::int64_t total);

 private:
  void print(const char* level, const std::string& line) const;

  bool speaks_;
  bool terminal_;
  std::string bar_;
  /// This is 0 until a step has ended.
  std::int64_t first_step_ = 0;
  Stopwatch since_first_step_;
  Stopwatch since_drawn_;
};

/// Strips the caller's source line from an error message, as it is of no use to the program's users.
std::string_view without_line(std::string_view message);

}  // namespace sluice::training
