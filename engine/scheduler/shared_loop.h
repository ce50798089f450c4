// Defines how a parallel loop is cut into pieces, and how workers claim the pieces.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <vector>

#include "engine/scheduler/parallel.h"

namespace sluice::detail {

/// Cuts a loop into equal shares, one for each worker that it can keep busy, and each share into pieces.
class LoopSplit {
 public:
  LoopSplit() = default;
  LoopSplit(const ParallelLoop& loop, int workers);

  [[nodiscard]] int shares() const { return shares_; }
  [[nodiscard]] int pieces() const { return pieces_; }
  /// To get the end of the last share or piece, pass `shares()` or `pieces()`.
  [[nodiscard]] int first_piece(int share) const { return pieces_ * share / shares_; }
  [[nodiscard]] std::int64_t first_item(int piece) const;

  void run(int piece) const { loop_.body(loop_.context, first_item(piece), first_item(piece + 1)); }

 private:
  ParallelLoop loop_{};
  /// Pieces start at multiples of this number of items.
  int alignment_ = 1;
  int shares_ = 0;
  int pieces_ = 0;
};

/// Offers one loop at a time to the workers. Each worker takes its own share from the front, and then steals
/// from the back of the other shares. There is no counter common to all workers, and the loop's owner waits
/// only for pieces that have been claimed, never for a worker that has not arrived.
class alignas(64) SharedLoop {
 public:
  /// If this returns true, the caller is the owner, and must `open` and `close`.
  bool try_reserve(int workers);
  void open(const LoopSplit& split);
  /// Waits for the pieces that others are running. Throws the first exception of any piece.
  void close();

  /// Any worker may call these at any time.
  [[nodiscard]] int open_shares() const { return open_shares_.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_unclaimed_pieces() const;
  /// Runs pieces until none is left to claim. Returns whether it ran any.
  bool help(int worker);

 private:
  struct alignas(8) Pieces {
    std::int32_t begin;
    std::int32_t end;
  };
  struct alignas(64) Share {
    std::atomic<Pieces> unclaimed{};
    std::atomic<int> unfinished{0};
  };

  /// Returns false if the share has no piece left.
  bool run_piece(Share& share, bool steals);

  /// A worker reads the split only after claiming a piece, which keeps the loop from ending.
  LoopSplit split_;
  std::atomic<int> open_shares_{0};
  std::atomic<bool> has_failed_{false};

  /// The first owner allocates the shares, and they are never resized.
  alignas(64) std::vector<Share> shares_;

  alignas(64) std::atomic<bool> is_reserved_{false};
  std::exception_ptr error_;
};

}  // namespace sluice::detail
