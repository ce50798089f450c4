#pragma once

#include <atomic>
#include <cstdint>

namespace sluice::detail {

/// Tells the core that this thread is only waiting, for about `times` × 50 ns.
void relax(int times);

/// This spin lock suits critical sections far shorter than a sleep and a wake-up. A thread that finds it
/// taken backs off exponentially, which lets the holder go on with the data in its cache.
class SpinMutex {
 public:
  struct Meter {
    std::int64_t holds = 0;
    std::int64_t nanoseconds = 0;
  };

  void lock() {
    if (taken_.exchange(true, std::memory_order_acquire)) wait_and_lock();
    if (meter_ != nullptr) [[unlikely]]
      begin_hold();
  }
  void unlock() {
    if (meter_ != nullptr) [[unlikely]]
      end_hold();
    taken_.store(false, std::memory_order_release);
  }

  /// Starts metering the holds of the mutex. Passing null stops it, after which the meter may be read.
  void set_meter(Meter* meter);

 private:
  void wait_and_lock();
  void begin_hold();
  void end_hold();

  std::atomic<bool> taken_{false};
  Meter* meter_ = nullptr;
};

}  // namespace sluice::detail
