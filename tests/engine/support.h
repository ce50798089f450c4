// What the engine's tests share.
#pragma once

#include <sluice/engine.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace sluice::testing {

using Catch::Matchers::ContainsSubstring;

/// Threads wait at it until it has been opened as often as it was made to need. A wrong order
/// shows as a hang, which the test's time limit ends.
class Gate {
 public:
  explicit Gate(int openings = 1) : missing_(openings) {}

  void open() {
    const std::scoped_lock lock(mutex_);
    if (--missing_ == 0) opened_.notify_all();
  }
  void wait() {
    std::unique_lock lock(mutex_);
    opened_.wait(lock, [this] { return missing_ <= 0; });
  }
  /// Returns once all have come.
  void meet() {
    open();
    wait();
  }

 private:
  std::mutex mutex_;
  std::condition_variable opened_;
  int missing_;
};

/// Returns once a worker is inside a node that lasts until `gate` opens.
inline void occupy_worker(Engine& engine, Gate& gate, const NodeOptions& options = {}) {
  Gate entered;
  engine.push(
      [&] {
        entered.open();
        gate.wait();
      },
      options);
  entered.wait();
}

/// Gives something that must not happen the time to happen. No correct outcome depends on it.
inline void give_it_a_chance() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

inline void do_nothing() {}
[[noreturn]] inline void throw_boom() { throw std::runtime_error("boom"); }

}  // namespace sluice::testing
