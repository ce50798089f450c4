#pragma once

#include <map>
#include <mutex>

#include "ops/cuda/device_scope.h"

namespace sluice::detail::cuda {

/// A device's one `State`, made at first use with the device current. It is never destroyed:
/// NVIDIA's libraries may shut down before any static destructor of ours runs.
template <typename State>
State& per_device(int device) {
  struct Table {
    std::mutex mutex;
    std::map<int, State> states;
  };
  static auto* const table = new Table;
  const std::scoped_lock lock(table->mutex);
  if (const auto found = table->states.find(device); found != table->states.end()) return found->second;
  const DeviceScope scope(device);
  return table->states[device];
}

}  // namespace sluice::detail::cuda
