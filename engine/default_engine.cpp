// The process's own engine. It is never destroyed, since static arrays may use it to the very end.
#include <sluice/engine.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "engine/fork.h"
#include "engine/parallel.h"
#include "engine/scheduler.h"

namespace sluice {
namespace {

constinit std::mutex start_mutex;
constinit EngineOptions start_options;
constinit std::atomic<Engine*> started{nullptr};

void drain_default_engine() {
  Engine* engine = started.load(std::memory_order_acquire);
  if (engine == nullptr || detail::is_forked_child() || detail::thread_role().in_node) return;
  detail::EngineAccess::scheduler(*engine).drain();
}

// Queued work must end before any static that it uses, ours or a vendor's, is destroyed. `atexit`
// runs too late for statics made after the engine, but the main thread's thread-locals go first.
struct ExitGuard {
  ExitGuard() = default;
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard() { drain_default_engine(); }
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
    started.store(new Engine(start_options));
    // For `exit` on another thread, and for work that a static's destructor pushes.
    static_cast<void>(std::atexit(drain_default_engine));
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

void wait_all(Where where) { default_engine().wait_all(where); }

}  // namespace sluice
