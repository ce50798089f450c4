#pragma once

#include <sluice/parallel/communicator.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "engine/scheduler/channel.h"
#include "ops/comm/device_link.h"
#include "ops/comm/team.h"

namespace sluice::detail {

/// Represents one rank of a job: its channel, its place in its process's team, and its GPU's links.
class Rank final : public Channel {
 public:
  Rank(std::shared_ptr<Team> team, int member, Device device);
  ~Rank() override;

  [[nodiscard]] Team& team() const { return *team_; }
  [[nodiscard]] int member() const { return member_; }
  [[nodiscard]] int number() const { return team_->rank_of(member_); }
  [[nodiscard]] Device device() const { return device_; }
  /// Returns an id that no other rank in this process has had.
  [[nodiscard]] std::int64_t id() const { return id_; }
  /// Returns a new key for data on the servers. Ranks that ask in the same order get the same keys.
  std::int64_t next_key() { return ++keys_; }

  /// Waits until the link that `start` makes is ready. Call it before any collective on the GPU.
  void connect(RankScope among, const std::function<std::unique_ptr<DeviceLink>()>& start);
  /// Returns whether data on `device` can stay there for a collective.
  [[nodiscard]] bool reaches(Device device, RankScope among) const;

  /// Runs a collective on the host, and waits for the other ranks.
  void run(const Collective& collective, const void* in, void* out);
  /// Queues a GPU collective. Comparing floats overwrites `scratch`, which is sized as `in` and may be `out`.
  void queue(const Collective& collective, const void* in, void* out, void* scratch, Stream& stream);
  void count_push(std::size_t bytes);
  [[nodiscard]] parallel::Traffic traffic() const {
    return {.transfers = transfers_, .bytes_pushed = bytes_pushed_};
  }

  void abandon(const std::string& reason) noexcept override;
  [[nodiscard]] Agreement agreement() const override { return team_->order().agreement(); }
  void finished() override;
  /// Closes the links and joins the threads. Call it once the rank's nodes have ended.
  void end() noexcept;

  /// See `Communicator::describe`.
  std::string description;

 private:
  [[nodiscard]] DeviceLink* link(RankScope among) const;
  void count_push(const Collective& collective);
  /// Launches the collective on the link, in step with the other ranks of this process.
  void launch(const Collective& collective, const void* in, void* out, Stream& stream);
  /// Runs the watchdog thread, since a stream whose peers have failed would wait for ever.
  void watch();

  const std::shared_ptr<Team> team_;
  const int member_;
  const Device device_;
  const std::int64_t id_;
  std::atomic<std::int64_t> keys_{0};
  std::atomic<std::int64_t> transfers_{0};
  std::atomic<std::int64_t> bytes_pushed_{0};

  std::atomic<std::int64_t> queued_on_gpu_{0};
  std::atomic<std::int64_t> finished_on_gpu_{0};
  std::atomic<bool> connecting_{false};
  /// Guards the watcher's view of the links, and `ended_`.
  std::mutex mutex_;
  std::array<std::unique_ptr<DeviceLink>, 2> links_;
  std::condition_variable wake_;
  bool ended_ = false;
  std::thread watcher_;
};

struct CommunicatorAccess {
  /// Returns the communicator's rank, which is null for a default-constructed communicator.
  static const std::shared_ptr<Rank>& rank(const parallel::Communicator& world) { return world.rank_; }
  static parallel::Communicator wrap(std::shared_ptr<Rank> rank) {
    parallel::Communicator world;
    world.rank_ = std::move(rank);
    return world;
  }
};

}  // namespace sluice::detail
