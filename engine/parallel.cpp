#include "engine/parallel.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "engine/workers.h"

namespace sluice::detail {
namespace {

thread_local ThreadRole current_role;
constinit std::atomic<int> shared_loops{0};

struct Loop {
  Loop(void (*function)(const void*, std::int64_t, std::int64_t), const void* data)
      : body(function), context(data) {
    shared_loops.fetch_add(1, std::memory_order_relaxed);
  }
  ~Loop() { shared_loops.fetch_sub(1, std::memory_order_relaxed); }

  void (*body)(const void*, std::int64_t, std::int64_t);
  const void* context;
  /// TBB orders the hand-over in both directions, but in code that ThreadSanitizer cannot see.
  /// This says the same where it can.
  std::atomic<int> handover{0};
};

/// Ends a thread's part in a loop, even one that throws.
struct Handover {
  explicit Handover(Loop& shared) : loop(shared) {}
  ~Handover() { loop.handover.fetch_add(1, std::memory_order_acq_rel); }
  Loop& loop;
};

}  // namespace

bool is_any_loop_shared() { return shared_loops.load(std::memory_order_relaxed) > 0; }

ThreadRole thread_role() { return current_role; }

ScopedRole::ScopedRole(ThreadRole role) : before_(std::exchange(current_role, role)) {}
ScopedRole::~ScopedRole() { current_role = before_; }

void share_loop(std::int64_t count, std::int64_t grain, void (*body)(const void*, std::int64_t, std::int64_t),
                const void* context) {
  if (!current_role.may_share) {
    body(context, 0, count);
    return;
  }
  Loop loop(body, context);
  loop.handover.store(1, std::memory_order_release);
  const Handover back(loop);
  Workers::share(
      count, std::max<std::int64_t>(grain, 1),
      [](void* shared, std::int64_t begin, std::int64_t end) {
        Loop& joined = *static_cast<Loop*>(shared);
        joined.handover.load(std::memory_order_acquire);
        const Handover done(joined);
        const ScopedRole role({.in_node = true, .in_shared_loop = true});
        joined.body(joined.context, begin, end);
      },
      &loop);
}

}  // namespace sluice::detail
