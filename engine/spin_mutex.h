#pragma once

#include <atomic>

namespace sluice::detail {

/// Tells the core that this thread is only waiting, for about `times` × 50 ns.
void relax(int times);

/// A mutex for sections far shorter than a sleep and a wake-up. A thread that finds it taken stays away
/// for longer each time, which lets the other go on with the data in its cache.
class SpinMutex {
 public:
  void lock() {
    if (taken_.exchange(true, std::memory_order_acquire)) wait_and_lock();
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  void wait_and_lock();

  std::atomic<bool> taken_{false};
};

}  // namespace sluice::detail
