#include "engine/parallel.h"

#include <atomic>
#include <utility>

#include "engine/workers.h"

namespace sluice::detail {
namespace {

thread_local ThreadRole current_role;

}  // namespace

ThreadRole thread_role() { return current_role; }

ScopedRole::ScopedRole(ThreadRole role) : before_(std::exchange(current_role, role)) {}
ScopedRole::~ScopedRole() { current_role = before_; }

void share_loop(std::int64_t count, std::int64_t grain, void (*body)(const void*, std::int64_t, std::int64_t),
                const void* context) {
  if (!current_role.may_share) {
    body(context, 0, count);
    return;
  }
  // TBB orders the hand-over in both directions, but in code that ThreadSanitizer cannot see.
  // `handover` says the same where it can.
  struct Loop {
    std::atomic<int> handover;
    decltype(body) call;
    const void* argument;
  } loop{.handover = 0, .call = body, .argument = context};
  loop.handover.store(1, std::memory_order_release);
  Workers::share(
      count, grain,
      [](void* shared, std::int64_t begin, std::int64_t end) {
        auto& [handover, call, argument] = *static_cast<Loop*>(shared);
        handover.load(std::memory_order_acquire);
        const ScopedRole role({.in_node = true, .in_shared_loop = true});
        call(argument, begin, end);
        handover.fetch_add(1, std::memory_order_release);
      },
      &loop);
  loop.handover.load(std::memory_order_acquire);
}

}  // namespace sluice::detail
