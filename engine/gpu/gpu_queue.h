#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

#include "engine/profile/node_trace.h"
#include "engine/scheduler/channel.h"
#include "engine/scheduler/node.h"

namespace sluice::detail {

/// Runs one GPU's submitting thread, which launches ready nodes on their streams by priority and polls for
/// finished nodes. The thread never blocks on the device.
class GpuQueue {
 public:
  GpuQueue(Scheduler& scheduler, GpuBackend& backend, int device);
  /// The queue must be idle.
  ~GpuQueue();
  GpuQueue(const GpuQueue&) = delete;
  GpuQueue& operator=(const GpuQueue&) = delete;

  /// Queues a node that has acquired its variables. Any thread may call this.
  void add(Node* node);

 private:
  /// All tickets have this type. The work finishes only once the ranks agree on the collectives before it.
  struct HeldTicket : Ticket {
    std::vector<Agreement> awaited;
  };
  struct Issued {
    Node* node;
    std::shared_ptr<HeldTicket> ticket;
    std::uint64_t order;
    std::exception_ptr error{};
  };
  struct Lane {
    std::unique_ptr<Stream> stream;
    std::deque<Issued> in_flight;
    /// Holds each channel's latest agreement for the collectives that the stream has run or waited for.
    std::vector<Agreement> awaited;
  };

  void serve();
  /// Returns the next ready node, or null if none is ready within `patience` or the queue is stopping.
  Node* next_ready(std::chrono::microseconds patience);
  void issue(Node* node);
  /// Returns whether anything had finished.
  bool retire_finished();
  /// Returns the GPU's clock. The first call for a timeline calibrates it with an event on an idle stream.
  GpuClock& clock_for(const std::shared_ptr<Timeline>& timeline);

  Scheduler& scheduler_;
  GpuBackend& backend_;
  int device_;

  // Only the submitting thread uses these members.
  std::array<Lane, kStreamRoles> lanes_;
  GpuClock clock_;
  std::uint64_t issued_ = 0;
  std::uint64_t retired_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::priority_queue<Node*, std::vector<Node*>, RunsLater> ready_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace sluice::detail
