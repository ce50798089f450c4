// Declares the engine's CPU workers, which run its nodes and share their parallel loops.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "engine/scheduler/parallel.h"
#include "engine/scheduler/shared_loop.h"
#include "engine/scheduler/thread_pool.h"

namespace sluice::detail {

/// A worker that runs out of work spins for a moment, watching one cache line. So a step's consecutive loops
/// reach all the workers at once, with no task spawned and no thread woken.
class Workers final : public LoopRunner {
 public:
  using Task = void (*)(void* context, int worker);

  /// 0 threads means one for each core that this process may use.
  Workers(int threads, Task task, void* context);
  /// Every call of the task must have been started, and be about to return.
  ~Workers() override;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  [[nodiscard]] int count() const { return count_; }
  /// Makes a worker call the task once, some time later.
  void start();

  /// Runs the loop from inside the task, with help from idle workers. While this thread waits for the
  /// helpers, it takes no other work.
  void run(const ParallelLoop& loop) override;
  [[nodiscard]] bool has_open_loop() const;

 private:
  /// Wakes workers until `wanted` of them, or all of them, are awake.
  void wake(int wanted);
  /// Runs a worker from when it is woken until it goes back to the pool.
  void serve();
  bool take_start();
  bool help_with_loops(int worker);
  SharedLoop& reserve_loop();

  const int count_;
  const Task task_;
  void* const context_;
  ThreadPool pool_;
  /// There is one slot for each worker, since each may own a loop. The first free slot is used.
  std::vector<SharedLoop> loops_;
  std::atomic<int> loops_ever_used_{0};

  // Idle workers spin on this cache line.
  alignas(64) std::atomic<std::uint64_t> loops_opened_{0};
  std::atomic<int> starts_waiting_{0};
  std::atomic<bool> is_closing_{false};

  /// Counts the calls of the task that have been requested and have not returned.
  alignas(64) std::atomic<int> tasks_{0};
  /// These count the requested calls of `serve`: the calls that will still look for work, and all calls.
  std::atomic<int> awake_{0};
  std::atomic<int> serving_{0};
};

}  // namespace sluice::detail
