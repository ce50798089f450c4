#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "engine/scheduler/node.h"

namespace sluice::detail {

/// Tracks whether all ranks are known to have called the same collectives, up to some point.
struct Agreement {
  std::shared_ptr<const std::atomic<std::int64_t>> confirmed;
  std::int64_t needed;

  [[nodiscard]] bool is_reached() const { return *confirmed >= needed; }
};

/// A channel connects one rank to the others. Its nodes start in push order, so all ranks issue them in the
/// same order. Host nodes run on the channel's own thread, where they may wait for peers without occupying a
/// worker. That thread is the CPU's equivalent of a GPU's communication stream.
class Channel {
 public:
  explicit Channel(VariablePtr order);
  virtual ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Returns the variable that every node of the channel writes, which serializes those nodes.
  [[nodiscard]] const VariablePtr& order() const { return order_; }

  /// Queues a job, which must not throw, for the thread. Returns false if the channel is closed.
  bool post(std::function<void()> job);
  /// Runs the remaining jobs and joins the thread. The owner calls this before releasing the channel.
  void close();

  /// Tells the peers that a node has failed or been skipped, so that they do not wait for it in vain.
  virtual void abandon(const std::string& reason) noexcept = 0;
  /// Returns the agreement that covers the nodes launched on a GPU's stream. The GPU does not wait for it,
  /// but the host must not see their results before it is reached. If the ranks disagree, the process ends.
  [[nodiscard]] virtual Agreement agreement() const = 0;
  /// Reports that a node of the channel has finished on a GPU. Throws if any rank has abandoned the job,
  /// which makes that node's results invalid.
  virtual void finished() = 0;

 private:
  void serve();

  VariablePtr order_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> jobs_;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace sluice::detail
