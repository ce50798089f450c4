// An exchange is an MPI all-reduce of 512 bytes, on a host thread. A GPU launches its collectives without
// waiting for it. At 512 ranks it is, by estimate, nine rounds of 5 µs on InfiniBand or 50 µs on TCP. A
// program that reads a result at every step of 5 ms then loses up to 2% or 20%, and one that reads at every
// 20th step a twentieth of that.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/scheduler/channel.h"
#include "ops/comm/collective.h"
#include "ops/comm/network.h"

namespace sluice::detail {

/// Throws, naming two ranks, unless all collectives are equal. Item i is from rank `first + i * stride`.
void require_in_step(const std::vector<Collective>& collectives, int first, int stride);

/// Checks that every worker process calls the same collectives in the same order. Each keeps a running digest
/// of its calls, and one all-reduce of fixed size confirms the calls that all have made by then. So the
/// slower the network is, the more collectives an exchange covers, and the check never falls behind.
class OrderCheck {
 public:
  /// Each process has `members` ranks. `network` is used only if something is recorded.
  OrderCheck(Network* network, int processes, int members)
      : network_(network), processes_(processes), members_(members) {}

  /// Adds a collective to the digest, without waiting for the other processes.
  void record(const Collective& collective);
  /// Waits until every recorded collective is confirmed, or throws at the first difference. Call it only on
  /// the thread that uses the network.
  void confirm();

  /// Returns an agreement that is reached once every collective recorded so far is confirmed.
  [[nodiscard]] Agreement agreement() const { return {.confirmed = confirmed_, .needed = recorded_}; }
  [[nodiscard]] std::int64_t exchanges() const { return exchanges_; }

 private:
  struct Entry {
    Collective collective;
    /// The digest covers this collective and all earlier ones.
    std::uint64_t digest;
  };

  /// Returns false if there was nothing to confirm.
  bool exchange();
  [[noreturn]] void explain(const Collective& own) const;

  Network* const network_;
  const int processes_;
  const int members_;
  std::atomic<std::int64_t> recorded_{0};
  const std::shared_ptr<std::atomic<std::int64_t>> confirmed_ =
      std::make_shared<std::atomic<std::int64_t>>(0);
  std::atomic<std::int64_t> exchanges_{0};

  std::mutex mutex_;
  std::deque<Entry> unconfirmed_;
  std::uint64_t digest_ = 0;
};

}  // namespace sluice::detail
