// Provides the threads of an engine's workers. No other class touches oneTBB.
#pragma once

#include <memory>

namespace sluice::detail {

class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Returns the number of cores that this process may use.
  static int cores();

  /// Calls `task(context)` on one of the threads, some time later.
  void enqueue(void (*task)(void*), void* context);
  /// Inside a task, returns an index below `threads` that no other running task has. It is usually stable.
  [[nodiscard]] int thread_index() const;

 private:
  struct Arena;
  int threads_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace sluice::detail
