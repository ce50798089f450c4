#pragma once

#include <map>
#include <mutex>

struct CUctx_st;

namespace sluice::detail::cuda {

/// Makes a device current on this thread, and later restores the previous one. A thread that had no device
/// stays on the new one: "going back" to device 0 would create a context there, which takes hundreds of
/// megabytes of a GPU that the program may never use. The scope also holds a shared lock on `launch_gate`.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  /// Only a thread's outermost `Pass` locks `launch_gate`.
  struct Pass {
    Pass();
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
  };

  Pass pass_;
  CUctx_st* previous_ = nullptr;
};

/// Returns a device's single `State`, which is created on first use with the device current. It is never
/// destroyed, because NVIDIA's libraries may shut down before any static destructor of ours runs.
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
