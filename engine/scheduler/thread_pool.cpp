#include "engine/scheduler/thread_pool.h"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <mutex>

namespace sluice::detail {
namespace {

/// TBB's parallelism limit is process-wide and counts a calling thread, which here only sleeps. So the limit
/// is kept at one more than the workers of all engines.
void change_worker_total(int change) {
  struct Limit {
    std::mutex mutex;
    int workers = 0;
    std::unique_ptr<tbb::global_control> control;
  };
  static auto* const limit = new Limit;  // never freed: an engine may outlive any static
  const std::scoped_lock lock(limit->mutex);
  limit->workers += change;
  limit->control = std::make_unique<tbb::global_control>(
      tbb::global_control::max_allowed_parallelism,
      static_cast<std::size_t>(std::max(limit->workers + 1, tbb::info::default_concurrency())));
}

}  // namespace

struct ThreadPool::Arena : tbb::task_arena {
  using task_arena::task_arena;
};

int ThreadPool::cores() { return tbb::info::default_concurrency(); }

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  change_worker_total(threads_);
  constexpr unsigned kSlotsForCallers = 0;
  arena_ = std::make_unique<Arena>(threads_, kSlotsForCallers);
  arena_->initialize();
}

ThreadPool::~ThreadPool() {
  arena_.reset();
  change_worker_total(-threads_);
}

void ThreadPool::enqueue(void (*task)(void*), void* context) {
  // oneTBB leaves it undefined what an exception from an enqueued task does.
  arena_->enqueue([task, context]() noexcept { task(context); });
}

int ThreadPool::thread_index() const {
  // An arena has at least two slots.
  return threads_ == 1 ? 0 : tbb::this_task_arena::current_thread_index();
}

}  // namespace sluice::detail
