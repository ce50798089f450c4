#include "engine/scheduler/workers.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <thread>

#include "engine/support/spin_mutex.h"

namespace sluice::detail {
namespace {

/// Paces a worker that has nothing to do. It yields now and then, since a loader's thread or another worker
/// may be waiting for its core.
class IdleSpell {
 public:
  /// Returns false when it is time to go back to the pool.
  bool pause() {
    constexpr int kLooksBetweenYields = 128;
    // This outlasts the serial work between a step's loops, and most waits for a loop's last piece.
    constexpr std::chrono::microseconds kLongest{250};
    relax(1);
    if (++looks_ % kLooksBetweenYields != 0) return true;
    if (looks_ == kLooksBetweenYields) since_ = Clock::now();
    std::this_thread::yield();
    return Clock::now() - since_ < kLongest;
  }

 private:
  using Clock = std::chrono::steady_clock;
  int looks_ = 0;
  Clock::time_point since_;
};

}  // namespace

Workers::Workers(int threads, Task task, void* context)
    : count_(threads > 0 ? threads : ThreadPool::cores()),
      task_(task),
      context_(context),
      pool_(count_),
      loops_(count_) {}

Workers::~Workers() {
  is_closing_ = true;
  while (serving_ > 0) std::this_thread::yield();
}

void Workers::start() {
  const int tasks = ++tasks_;
  ++starts_waiting_;
  wake(tasks);
}

void Workers::run(const ParallelLoop& loop) {
  const LoopSplit split(loop, count_);
  SharedLoop& shared = reserve_loop();
  shared.open(split);
  ++loops_opened_;
  wake(tasks_ + split.shares() - 1);
  shared.help(thread_role().worker);
  shared.close();
}

bool Workers::has_open_loop() const {
  return std::ranges::any_of(std::span(loops_).first(loops_ever_used_),
                             [](const SharedLoop& loop) { return loop.open_shares() > 0; });
}

SharedLoop& Workers::reserve_loop() {
  int index = 0;
  while (!loops_[index].try_reserve(count_)) index = (index + 1) % count_;
  for (int used = loops_ever_used_; used <= index;) loops_ever_used_.compare_exchange_weak(used, index + 1);
  return loops_[index];
}

void Workers::wake(int wanted) {
  for (int awake = awake_; awake < std::min(wanted, count_);) {
    if (!awake_.compare_exchange_weak(awake, awake + 1)) continue;
    ++awake;
    ++serving_;
    pool_.enqueue([](void* self) { static_cast<Workers*>(self)->serve(); }, this);
  }
}

void Workers::serve() {
  static_cast<void>(serving_.load());  // shows ThreadSanitizer, which cannot see into TBB, what came before
  const int worker = pool_.thread_index();
  std::uint64_t loops_seen = 0;
  for (IdleSpell idle; !is_closing_;) {
    if (take_start()) {
      task_(context_, worker);
      --tasks_;
      idle = {};
    } else if (const std::uint64_t opened = loops_opened_; opened != loops_seen) {
      loops_seen = opened;
      if (help_with_loops(worker)) idle = {};
    } else if (!idle.pause()) {
      break;
    }
  }
  // A thread that offered work just now may have counted on this worker. Either that thread sees the lower
  // count, or this worker sees the work.
  const int awake = awake_--;
  const bool misses_loop =
      loops_opened_ != loops_seen &&
      std::ranges::any_of(std::span(loops_).first(loops_ever_used_), &SharedLoop::has_unclaimed_pieces);
  wake(std::max(tasks_.load(), misses_loop ? awake : 0));
  --serving_;
}

bool Workers::take_start() {
  for (int waiting = starts_waiting_; waiting > 0;) {
    if (starts_waiting_.compare_exchange_weak(waiting, waiting - 1)) return true;
  }
  return false;
}

bool Workers::help_with_loops(int worker) {
  bool has_helped = false;
  for (SharedLoop& loop : std::span(loops_).first(loops_ever_used_)) {
    const int shares = loop.open_shares();
    if (shares == 0) continue;
    // A worker with no share of its own gives the others time to claim theirs.
    if (worker >= shares) relax(16);
    has_helped |= loop.help(worker);
  }
  return has_helped;
}

}  // namespace sluice::detail
