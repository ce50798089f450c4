#pragma once

#include <chrono>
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

/// Writes a program's own lines to stderr, in the style of the log that `fit` writes.
class Console {
 public:
  /// Only one of a job's ranks sets `speaks` and prints.
  explicit Console(bool speaks) : speaks_(speaks) {}

  void log(const std::string& line) const;
  void warn(const std::string& line) const;

 private:
  bool speaks_;
};

/// Strips the caller's source line from an error message, as it is of no use to the program's users.
std::string_view without_line(std::string_view message);

}  // namespace sluice::training
