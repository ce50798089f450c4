// Holds the process's default engine, which is never destroyed, since static arrays may use it until exit.
#include <sluice/engine.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "engine/scheduler/parallel.h"
#include "engine/scheduler/scheduler.h"
#include "engine/support/fork.h"

namespace sluice {
namespace {

constinit std::mutex start_mutex;
constinit EngineOptions start_options;
constinit std::atomic<Engine*> started{nullptr};

bool may_drain() {
  return started.load() != nullptr && !detail::is_forked_child() && !detail::thread_role().in_node;
}

/// Drains the engine at `exit`, even on another thread, and makes later pushes synchronous. Statics older
/// than the engine are destroyed later still, and nothing else would wait for what they push.
void drain_for_good() {
  if (!may_drain()) return;
  detail::default_scheduler().make_pushes_wait();
  detail::default_scheduler().drain();
}

// Queued work must end before any static that it uses, ours or a vendor's, is destroyed. `atexit`
// runs too late for statics made after the engine, but the main thread's thread-locals go first.
struct ExitGuard {
  ExitGuard() = default;
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard() {
    if (may_drain()) detail::default_scheduler().drain();
  }
};
[[maybe_unused]] const bool guarding_main_thread = []() noexcept {
  thread_local const ExitGuard guard;
  return true;
}();

}  // namespace

Engine& default_engine() {
  if (Engine* engine = started.load(std::memory_order_acquire)) return *engine;
  const std::scoped_lock lock(start_mutex);
  if (started.load() == nullptr) {
    if (start_options.check_seed.has_value()) detail::start_checking();
    started.store(new Engine(start_options));
    static_cast<void>(std::atexit(drain_for_good));
  }
  return *started.load();
}

void configure_default_engine(const EngineOptions& options) {
  const std::scoped_lock lock(start_mutex);
  if (started.load() != nullptr) {
    throw Error("the default engine has started; configure it before the first array is made");
  }
  start_options = options;
}

void detail::share_cores(int processes) {
  const std::scoped_lock lock(start_mutex);
  if (start_options.threads == 0) start_options.threads = std::max(ThreadPool::cores() / processes, 1);
}

void wait_all(Where where) { default_engine().wait_all(where); }

}  // namespace sluice
