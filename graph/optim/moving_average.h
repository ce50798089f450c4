#pragma once

#include <sluice/optim/moving_average.h>

#include <string>
#include <vector>

namespace sluice::detail {

struct MovingAverageState {
  struct Entry {
    std::string name;
    /// This is the model's own array.
    Array value;
    Array average;
    bool is_buffer;
  };

  optim::MovingAverageOptions options;
  std::vector<Entry> entries{};
  /// This float64 count is on a device, so that a graph that is traced once advances it.
  Array updates{};
  bool is_in_use = false;
};

struct MovingAverageAccess {
  static const MovingAverageState& state(const optim::MovingAverage& average) { return *average.state_; }
};

}  // namespace sluice::detail
