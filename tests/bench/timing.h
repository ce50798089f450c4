#pragma once

#include <fmt/format.h>
#include <sluice/engine.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace sluice {

/// Returns the median seconds of a call, over batches of `together` calls that are waited for as one.
inline double median_seconds(const std::function<void()>& call, int together = 1, double budget = 1) {
  std::vector<double> times;
  double spent = 0;
  while (times.size() < 3 || spent < budget) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < together; ++i) call();
    wait_all();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    spent += times.back();
  }
  std::ranges::sort(times);
  return times[times.size() / 2] / together;
}

inline void print_seconds(double seconds) { fmt::print("{{\"seconds\": {}}}\n", seconds); }

}  // namespace sluice
