// The engine's CPU threads: all that touches oneTBB.
#pragma once

#include <cstdint>
#include <memory>

namespace sluice::detail {

class Workers {
 public:
  /// 0 threads means one for each core that this process may use.
  explicit Workers(int threads);
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// The cores that this process may use.
  static int cores();

  [[nodiscard]] int count() const { return count_; }
  /// Calls `task(context)` on a worker, some time later.
  void start(void (*task)(void*), void* context);

  /// On a worker: covers [0, count) with calls of `body`, which idle workers help with. While it
  /// waits for them, this thread takes no other work.
  static void share(std::int64_t count, std::int64_t grain, void (*body)(void*, std::int64_t, std::int64_t),
                    void* context);

 private:
  struct Arena;
  int count_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace sluice::detail
