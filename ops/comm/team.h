#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ops/comm/collective.h"
#include "ops/comm/network.h"
#include "ops/comm/order_check.h"

namespace sluice::detail {

/// Every worker process has the same number of ranks, which are called its members.
struct JobSize {
  int members = 1;
  int process = 0;
  int processes = 1;
  int servers = 0;
};

/// Groups the ranks of one process, each of which makes one call at a time. They combine their data in
/// memory, and one of them communicates with the other processes for all.
class Team {
 public:
  /// Replaces the inter-process step of a collective. The function changes the team's data in place. Only the
  /// first member's function is called.
  using Across = std::function<void(void* data)>;

  /// `network` is null for a single process, and otherwise must last until `close`.
  Team(JobSize size, Network* network, double patience);

  [[nodiscard]] const JobSize& size() const { return size_; }
  [[nodiscard]] int rank_of(int member) const { return (size_.process * size_.members) + member; }
  [[nodiscard]] int ranks(RankScope among) const {
    return size_.members * (among == RankScope::all ? size_.processes : 1);
  }
  [[nodiscard]] double patience() const { return patience_; }
  [[nodiscard]] Network& network() const { return *network_; }
  [[nodiscard]] const OrderCheck& order() const { return order_; }

  /// Runs a collective and waits for it. `in` may be `out`. With `across`, the root is a member's index.
  void run(int member, const Collective& collective, const void* in, void* out,
           const Across& across = nullptr);
  /// Announces a collective that uses another transport. It waits only for the other members, and checks that
  /// they are at the same collective. `confirm_order` does the comparison with other processes.
  void announce(int member, const Collective& collective);
  /// Waits for the other processes, and ends the job if their collectives differ. Call it on the thread on
  /// which the first member calls `run`.
  void confirm_order() noexcept;
  /// Waits for the other members, or throws once the job is abandoned.
  void line_up();

  /// Ends the job. If there are several processes, they exit; otherwise every later call throws. The first
  /// reason is kept.
  void abandon(const std::string& reason, const std::exception_ptr& error = nullptr) noexcept;
  /// Throws if the job has been abandoned or closed.
  void check() const;
  /// Throws the error for which the job was abandoned, if there is one.
  void rethrow() const;
  void close();

 private:
  struct Arrival {
    Collective collective;
    const void* in = nullptr;
  };

  void arrive(int member, const Arrival& arrival, const std::function<void()>& then);
  /// Acts as a barrier. Once all members have arrived, the first runs its `action`, and if that fails, all
  /// throw. A waiting member may give up only if no other member is using its data.
  void meet(int member, bool may_give_up, const std::function<void()>& action);
  void compare_arrivals();
  void bring(int member, const Collective& collective, int root, std::byte* stage) const;
  void check_locked() const;

  const JobSize size_;
  Network* const network_;
  const double patience_;
  OrderCheck order_;

  // The barriers in `meet` order the accesses to these two members.
  std::vector<Arrival> arrivals_;
  std::vector<std::byte> stage_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<bool> present_;
  std::uint64_t meetings_ = 0;
  std::uint64_t lined_up_ = 0;
  bool meeting_failed_ = false;
  std::optional<std::string> reason_;
  std::exception_ptr error_;
  bool closed_ = false;
};

}  // namespace sluice::detail
