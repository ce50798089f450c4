#include "engine/support/spin_mutex.h"

#include <chrono>
#include <thread>

namespace sluice::detail {
namespace {

std::int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void relax(int times) {
  for (int i = 0; i < times; ++i) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    std::atomic_signal_fence(std::memory_order_seq_cst);
#endif
  }
}

void SpinMutex::wait_and_lock() {
  constexpr int kSpins = 4;
  constexpr int kYields = 50;
  for (int tries = 0;
       taken_.load(std::memory_order_relaxed) || taken_.exchange(true, std::memory_order_acquire); ++tries) {
    if (tries < kSpins) {
      relax(32 << tries);
    } else if (tries < kYields) {  // its holder may have lost its core
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

void SpinMutex::set_meter(Meter* meter) {
  wait_and_lock();
  meter_ = meter;
  taken_.store(false, std::memory_order_release);
}

void SpinMutex::begin_hold() {
  ++meter_->holds;
  meter_->nanoseconds -= nanoseconds_now();
}

void SpinMutex::end_hold() { meter_->nanoseconds += nanoseconds_now(); }

}  // namespace sluice::detail
