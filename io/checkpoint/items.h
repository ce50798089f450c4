// Maps each kind of training state to the arrays that represent it in a checkpoint.
#pragma once

#include <sluice/metrics.h>
#include <sluice/nn/module.h>
#include <sluice/optim.h>
#include <sluice/optim/moving_average.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sluice::detail {

struct Item {
  enum class Kind : std::uint8_t {
    /// The value is equal on all ranks.
    common,
    own,
    /// The value is rank 0's string, of any length.
    text,
  };

  std::string name;
  /// Holds the current value.
  Array value;
  Kind kind = Kind::own;
  /// Restores a saved value. If this callback is empty, the saved value is assigned to `value`.
  std::function<void(const Array&)> put{};
};

std::vector<Item> items_of(const std::string& name, const optim::Optimizer& optimizer);
std::vector<Item> items_of(const std::string& name, const optim::MovingAverage& average);
std::vector<Item> items_of(const std::string& name, const Array& array);
std::vector<Item> items_of(const std::string& name, const metrics::Metric& metric);
std::vector<Item> items_of(const std::string& name, const nn::Module* module);
std::vector<Item> items_of(const std::string& name, std::int64_t* number);
std::vector<Item> items_of(const std::string& name, double* number);
std::vector<Item> items_of(const std::string& name, std::string* text);
/// Returns the calling thread's random state: its seed and its number of draws.
std::vector<Item> random_items();

}  // namespace sluice::detail
