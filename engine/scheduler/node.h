// Defines the scheduler's nodes, and the variables that order them.
#pragma once

#include <sluice/engine.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "engine/gpu/stream.h"
#include "engine/support/recycling.h"

namespace sluice::detail {

class Channel;
class NodeTrace;

using VariablePtr = std::shared_ptr<VariableState>;

/// An update is a write that needs the old value.
enum class Access : std::uint8_t { read = 1, write = 2, update = read | write };

/// Represents one node's claim on one variable, and its place in that variable's queue.
struct Use {
  VariablePtr variable;
  Access access;
  Node* node = nullptr;
  Use* next = nullptr;
};
using Uses = std::vector<Use, RecyclingAllocator<Use>>;

struct Failure {
  std::string message;
  bool reported = false;
};
using FailurePtr = std::shared_ptr<Failure>;

/// Tracks work that has been launched on a GPU's stream and may not have finished.
struct Ticket {
  const Stream* stream = nullptr;
  std::unique_ptr<Event> event;
  // The scheduler's mutex guards the next two fields.
  bool finished = false;
  std::vector<Node*> host_waiters;
};
using TicketPtr = std::shared_ptr<Ticket>;

/// Records, for the profiler, the last node seen to write a variable and the nodes that have read it since.
struct VariableHistory {
  std::uint64_t writer = 0;
  std::vector<std::uint64_t> readers{};
};

/// The mutex of the scheduler that made the variable guards this state.
struct VariableState {
  std::uint64_t owner = 0;

  /// This padding avoids false sharing. A pushing thread touches only `owner` and the reference count before
  /// it, which thus stay off the cache line that the workers write.
  std::array<std::byte, 56> gap{};

  /// These link the uses that have not been granted yet, in push order.
  Use* first = nullptr;
  Use* last = nullptr;
  /// Detects a node's repeated use of this variable during `join_variables`.
  Use* joining = nullptr;
  int readers = 0;
  bool has_writer = false;

  /// If `spoiled` is set, this says why there is no value. Otherwise it says why an update was skipped.
  FailurePtr failure;
  bool spoiled = false;

  /// These track uses that have released the variable but are still on a stream: the last write, and the last
  /// read since then on each stream.
  TicketPtr issued_write;
  std::vector<TicketPtr> issued_reads;

  std::unique_ptr<VariableHistory> history;
};

/// Counts the unfinished nodes of a group of threads. The scheduler's mutex guards it.
struct Backlog {
  std::size_t nodes = 0;
  std::size_t bytes = 0;
  /// This is set while a thread waits for the backlog to empty.
  bool awaited = false;
  /// In serial mode, every node of the backlog writes this variable.
  VariablePtr order{};
};

struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized delete is its partner
  static void* operator new(std::size_t size) { return allocate_recycled(size); }
  static void operator delete(void* memory, std::size_t size) { release_recycled(memory, size); }

  /// Does the work, or on a GPU queues it on `stream`. Throwing fails the node.
  virtual void run(Stream* stream) = 0;
  /// Throws any error that the node's GPU work found, once that work has finished. Dependants have been
  /// launched by then, so the failure goes to the next wait, on any variable.
  virtual void verify() {}
  /// Releases what the work needed. It is called, with no lock held, once the node ends or is skipped.
  virtual void discard() noexcept {}
  /// Returns the text that names the node in "... failed".
  [[nodiscard]] virtual std::string label() const = 0;
  /// Returns the name under which a profile groups the node.
  [[nodiscard]] virtual std::string name() const { return label(); }
  /// Returns the label and the line that pushed the node. Another thread may call this while the node runs.
  [[nodiscard]] virtual std::string outline() const { return Error(label(), where).what(); }

  // The caller sets these fields before pushing the node. A variable may be used more than once.
  Uses uses;
  Device device;
  StreamRole role = StreamRole::compute;
  /// The channel is set if the node communicates with other ranks.
  std::shared_ptr<Channel> channel;
  int priority = 0;
  bool cheap = false;
  /// This is set if the node came through `Engine::push` rather than from an operator.
  bool is_function = false;
  /// If this is set, the variables that the node updates still hold valid values after it throws.
  bool updates_survive = false;
  /// Identifies the thread that called an eager operator. Such a node never waits once it runs.
  std::thread::id eager_caller;
  std::size_t bytes = 0;
  Where where;

  // Only the scheduler uses the fields from here on.
  Scheduler* scheduler = nullptr;
  Backlog* backlog = nullptr;
  /// The node is not urgent, so the workers may admit it from the `Inbox` at their own pace.
  bool is_deferrable = false;
  std::uint64_t sequence = 0;
  /// Sums the `bytes` of all earlier nodes.
  std::uint64_t bytes_before = 0;
  /// These link the list of unfinished nodes.
  Node* older = nullptr;
  Node* newer = nullptr;
  /// Counts the variables not yet granted and, after that, the tickets not yet finished.
  int blockers = 0;
  /// This is set while the node is in the heap of ready nodes.
  bool is_queued = false;
  std::atomic<bool> has_completion{false};
  /// Says why the node was skipped or failed.
  FailurePtr failure;
  bool skipped = false;
  /// Holds an unreported failure that skipped an update upstream.
  FailurePtr notice;
  /// On a GPU, this lists the work that the node's stream must wait for.
  std::vector<TicketPtr> predecessors;
  /// This is set if a thread is waiting to run the node itself.
  std::condition_variable_any* caller = nullptr;
  /// `run`, and a `Completion` if it has one, must both end before the node does.
  std::atomic<int> holds{1};
  /// An exception from `run` takes precedence over a `failure` that the `Completion` has set.
  std::exception_ptr run_error;
  /// The trace is set if a profiler was recording when the node was pushed.
  std::shared_ptr<NodeTrace> trace;
};

/// Orders a heap so that its top is the node to run next.
struct RunsLater {
  bool operator()(const Node* a, const Node* b) const {
    return a->priority != b->priority ? a->priority < b->priority : a->sequence > b->sequence;
  }
};

}  // namespace sluice::detail
