#include "engine/scheduler/shared_loop.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "engine/scheduler/parallel.h"
#include "engine/support/spin_mutex.h"

namespace sluice::detail {
namespace {

/// The last pieces of a loop usually end within microseconds, but their worker may have lost its core.
void wait_for_zero(const std::atomic<int>& count) {
  constexpr int kSpins = 512;
  constexpr int kYields = 2048;
  for (int tries = 0; count.load(std::memory_order_acquire) != 0; tries = std::min(tries + 1, kYields)) {
    if (tries < kSpins) {
      relax(1);
    } else if (tries < kYields) {
      relax(16);
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

}  // namespace

LoopSplit::LoopSplit(const ParallelLoop& loop, int workers) : loop_(loop) {
  // This many pieces let the other workers balance the share of a worker that is late or busy.
  constexpr std::int64_t kMostPiecesInShare = 16;
  // A loop with so large a grain is over elements, so its pieces are aligned to avoid false sharing.
  constexpr std::int64_t kGrainOfElements = 1024;
  constexpr int kElementsInLine = 64;
  const std::int64_t grain = std::max<std::int64_t>(loop.grain, 1);
  const std::int64_t grains = ((loop.count - 1) / grain) + 1;
  alignment_ = grain >= kGrainOfElements ? kElementsInLine : 1;
  shares_ = static_cast<int>(std::clamp<std::int64_t>(grains, 1, workers));
  const std::int64_t in_share = std::min(((grains - 1) / shares_) + 1, kMostPiecesInShare);
  pieces_ = static_cast<int>(std::min(shares_ * in_share, loop.count));
}

std::int64_t LoopSplit::first_item(int piece) const {
  if (piece == pieces_) return loop_.count;
  const std::int64_t item = (loop_.count / pieces_ * piece) + (loop_.count % pieces_ * piece / pieces_);
  return item & -std::int64_t{alignment_};
}

bool SharedLoop::try_reserve(int workers) {
  if (is_reserved_.load(std::memory_order_relaxed) || is_reserved_.exchange(true, std::memory_order_acquire))
    return false;
  if (shares_.empty()) shares_ = std::vector<Share>(workers);
  return true;
}

void SharedLoop::open(const LoopSplit& split) {
  split_ = split;
  for (int index = 0; index < split.shares(); ++index) {
    const Pieces pieces{.begin = split.first_piece(index), .end = split.first_piece(index + 1)};
    shares_[index].unfinished.store(pieces.end - pieces.begin, std::memory_order_relaxed);
    shares_[index].unclaimed.store(pieces, std::memory_order_release);
  }
  open_shares_.store(split.shares(), std::memory_order_release);
}

void SharedLoop::close() {
  for (int index = 0; index < split_.shares(); ++index) wait_for_zero(shares_[index].unfinished);
  open_shares_.store(0, std::memory_order_relaxed);
  const std::exception_ptr error = std::exchange(error_, nullptr);
  has_failed_.store(false, std::memory_order_relaxed);
  is_reserved_.store(false, std::memory_order_release);
  if (error != nullptr) std::rethrow_exception(error);
}

bool SharedLoop::has_unclaimed_pieces() const {
  const int shares = open_shares();
  for (int index = 0; index < shares; ++index) {
    const Pieces pieces = shares_[index].unclaimed.load(std::memory_order_relaxed);
    if (pieces.begin < pieces.end) return true;
  }
  return false;
}

bool SharedLoop::help(int worker) {
  // By now this may be the count of an earlier loop. That is harmless, as a share that is not in use is
  // empty.
  const int shares = open_shares();
  if (shares == 0) return false;
  const ScopedRole role({.in_node = true, .in_shared_loop = true, .worker = worker});
  bool has_helped = false;
  for (int step = 0, index = worker % shares; step < shares; ++step) {
    while (run_piece(shares_[index], index != worker)) has_helped = true;
    if (++index == shares) index = 0;
  }
  return has_helped;
}

bool SharedLoop::run_piece(Share& share, bool steals) {
  Pieces left = share.unclaimed.load(std::memory_order_relaxed);
  do {
    if (left.begin == left.end) return false;
  } while (!share.unclaimed.compare_exchange_weak(
      left, steals ? Pieces{left.begin, left.end - 1} : Pieces{left.begin + 1, left.end},
      std::memory_order_acquire, std::memory_order_relaxed));
  try {
    if (!has_failed_.load(std::memory_order_relaxed)) split_.run(steals ? left.end - 1 : left.begin);
  } catch (...) {
    if (!has_failed_.exchange(true, std::memory_order_relaxed)) error_ = std::current_exception();
  }
  share.unfinished.fetch_sub(1, std::memory_order_release);
  return true;
}

namespace {

thread_local ThreadRole current_role;

}  // namespace

ThreadRole thread_role() { return current_role; }

ScopedRole::ScopedRole(ThreadRole role) : before_(std::exchange(current_role, role)) {}
ScopedRole::~ScopedRole() { current_role = before_; }

void share_loop(const ParallelLoop& loop) {
  if (current_role.loops == nullptr) return loop.body(loop.context, 0, loop.count);
  current_role.loops->run(loop);
}

}  // namespace sluice::detail
