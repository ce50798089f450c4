// Declares the parallel loops that a node shares with the idle workers of its engine.
#pragma once

#include <cstdint>

namespace sluice::detail {

/// Holds the arguments of a `parallel_for`.
struct ParallelLoop {
  std::int64_t count;
  std::int64_t grain;
  void (*body)(const void* context, std::int64_t begin, std::int64_t end);
  const void* context;
};

/// Runs a thread's parallel loops. The engine's workers implement it, as do tests that watch the split.
class LoopRunner {
 public:
  virtual ~LoopRunner() = default;
  virtual void run(const ParallelLoop& loop) = 0;
};

void share_loop(const ParallelLoop& loop);

/// Calls `body(begin, end)` on ranges that cover [0, count). A range of at most `grain` is not split. Outside
/// a worker thread, or inside another parallel loop, this is a plain call.
///
/// Worker i starts on the i-th of equal shares of the range. So a loop that goes through its arrays in the
/// same order as the previous loop finds its data in that worker's cache.
template <typename Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  if (count <= grain) {
    if (count > 0) body(std::int64_t{0}, count);
    return;
  }
  share_loop({count, grain,
              [](const void* context, std::int64_t begin, std::int64_t end) {
                (*static_cast<const Body*>(context))(begin, end);
              },
              &body});
}

/// Describes what the calling thread is doing for an engine.
struct ThreadRole {
  /// A thread inside a node must not wait for other nodes.
  bool in_node = false;
  bool in_shared_loop = false;
  /// The index is below the engine's worker count and unique within a loop. It is 0 outside a worker.
  int worker = 0;
  /// This is set for a worker that has peers and is not yet inside a shared loop.
  LoopRunner* loops = nullptr;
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
