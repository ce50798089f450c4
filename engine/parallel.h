// Loops that a node shares with the idle workers of its engine.
#pragma once

#include <cstdint>

namespace sluice::detail {

void share_loop(std::int64_t count, std::int64_t grain, void (*body)(const void*, std::int64_t, std::int64_t),
                const void* context);

/// Calls `body(begin, end)` on ranges that cover [0, count); one of at most `grain` is not split. Off
/// a worker, or inside another such loop, it is a plain call.
template <typename Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  if (count <= grain) {
    if (count > 0) body(std::int64_t{0}, count);
    return;
  }
  share_loop(
      count, grain,
      [](const void* context, std::int64_t begin, std::int64_t end) {
        (*static_cast<const Body*>(context))(begin, end);
      },
      &body);
}

/// Whether a loop is waiting for idle workers, in any engine.
bool is_any_loop_shared();

/// What the calling thread is doing for an engine.
struct ThreadRole {
  /// It must not wait for other nodes.
  bool in_node = false;
  /// It is a worker with peers, and not yet inside a shared loop.
  bool may_share = false;
  bool in_shared_loop = false;
};
ThreadRole thread_role();

class ScopedRole {
 public:
  explicit ScopedRole(ThreadRole role);
  ~ScopedRole();
  ScopedRole(const ScopedRole&) = delete;
  ScopedRole& operator=(const ScopedRole&) = delete;

 private:
  ThreadRole before_;
};

}  // namespace sluice::detail
