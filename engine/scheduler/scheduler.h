// The scheduler runs the nodes of the dependency engine. docs/architecture.md gives the outline.
//
// - Host nodes wait in a heap, and a worker takes the next as it finishes the last. The workers are the
//   threads of a oneTBB arena, which keeps no slot for the caller, who only sleeps.
// - A cheap node runs on the calling thread if it is ready. That is an operator on at most 32 KiB, or a plan
//   of up to 64 such steps. A tiny element-wise call that nothing tapes needs no node at all.
// - A parallel loop is cut into an equal share for each worker, and each share into up to 16 pieces. A worker
//   runs its own share and then steals, so consecutive loops find their data in the same core's cache. An
//   idle worker spins for 250 µs before it goes back to oneTBB, so a step's loops start with no thread woken.
// - Operators, plans and users' nodes are all pushed alike. While every worker is busy, small nodes wait in
//   an inbox, and are admitted a batch at a time, so that few cache lines cross between the cores.
// - A GPU node leaves a ticket on its variables: its stream and an event. A successor on that stream needs
//   nothing, one on another stream waits on the event, and a host node becomes ready when the submitting
//   thread's polling finds the event finished. A GPU's dependants are queued before a failure is known, so
//   the failure goes to the next wait on any variable.
// - For back-pressure, an array counts for the node that makes it and for the first that reads it, so results
//   cannot pile up before a slow reader. A worker also leaves an eager operator alone while one that its
//   thread called several calls, and 4 MiB of results, earlier is still running.
// - The default engine is never destroyed. It drains before static objects are.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <queue>
#include <span>
#include <vector>

#include "engine/scheduler/checking.h"
#include "engine/scheduler/failures.h"
#include "engine/scheduler/inbox.h"
#include "engine/scheduler/node.h"
#include "engine/scheduler/workers.h"
#include "engine/support/spin_mutex.h"

namespace sluice::detail {

class GpuQueue;

/// Implements `Engine`. One mutex guards all the state of the scheduler and its variables, so a node joins
/// the queues of several variables in one atomic step. No node's code runs under the mutex.
class Scheduler {
 public:
  explicit Scheduler(const EngineOptions& options);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  [[nodiscard]] VariablePtr new_variable() const;
  [[nodiscard]] bool owns(const VariableState& variable) const { return variable.owner == id_; }
  [[nodiscard]] int threads() const { return workers_.count(); }
  [[nodiscard]] bool checks() const { return shuffler_ != nullptr; }

  void push(std::unique_ptr<Node> node);
  /// Waits until `node`, which only reads, may run, and runs it on this thread. Throws the failure of any
  /// variable that the node reads, and whatever the node itself throws.
  void run_here(Node& node);
  void wait_all(Where where);
  /// Waits until no work is left, and warns of a failure that no wait has reported.
  void drain();
  /// From now on `push` finishes its node before it returns, as in serial mode.
  void make_pushes_wait();
  /// Lets benchmarks add each later hold of the mutex to `meter`, until this is called with null.
  void meter_mutex(SpinMutex::Meter* meter) { mutex_.set_meter(meter); }

  // The next five methods serve the scopes in `pushing.h`.
  [[nodiscard]] Backlog new_backlog() const;
  void wait_for(Backlog& backlog);
  /// Pushes the nodes as one batch. The nodes that have already ended stay in `nodes`.
  void push_together(std::span<std::unique_ptr<Node>> nodes);
  bool try_reading(std::span<VariableState* const> variables);
  void end_reading(std::span<VariableState* const> variables);

  /// Keeps a running node from ending until the returned `Completion` is used.
  static Completion hold(Node& node);
  /// Ends a host node's `run` or its `Completion`; the last to end finishes the node.
  void let_go(Node* node);

  // The GPU queues call these two methods. `error` is what the device or `verify` threw.
  void issued(Node& node, const TicketPtr& ticket);
  void finished(Node* node, Ticket& ticket, const std::exception_ptr& error);

 private:
  using Lock = std::unique_lock<SpinMutex>;

  [[nodiscard]] int most_workers() const { return checks() ? 1 : threads(); }
  void work(int worker);
  /// Spins briefly for a node, with no lock held, since restarting a worker costs far more. With `gathers`,
  /// it first lets a batch build up in the inbox.
  void linger(bool gathers) const;
  /// Runs a host node and returns whether it has ended. If not, its `Completion` owns the node.
  static bool run_on_host(Node& node);
  void run_on_channel(Node* node);
  /// Ends a host node whose work is over.
  void finish(Node* node);
  /// Records the node's failure, if any, and discards its work. No lock may be held.
  static void finalize_host_node(Node& node);

  // The methods below require the mutex.
  /// Admits the inbox's nodes and closes it. Code that depends on the order of pushes calls this first.
  void close_inbox() {
    if (inbox_is_open_) read_inbox(false);
  }
  /// The inbox stays open only while all the workers are active, since each checks it before going idle.
  void read_inbox(bool may_stay_open);
  bool has_work();
  /// Returns whether the node should wait for a running operator that its thread called many operators and
  /// many bytes earlier. Otherwise results would pile up in front of a slow reader.
  [[nodiscard]] bool is_far_ahead(const Node& node) const;
  [[nodiscard]] bool is_full(const Backlog& backlog) const;
  /// Implements every wait for nodes, and reports stalls. It checks `done` at least every `poll` seconds.
  template <typename Done>
  void wait_until(Lock& lock, std::condition_variable_any& news, const char* what, const Done& done,
                  double poll = 1);
  void wait_for_room(Lock& lock, const Backlog& backlog);
  void wait_for_nodes_before(Lock& lock, std::uint64_t sequence);
  void wait_until_empty(Lock& lock, Backlog& backlog);
  /// Waits for this thread's own backlog, if it has one, or else for the nodes before `sequence`.
  void wait_for_pushed(Lock& lock, std::uint64_t sequence);
  /// Takes ownership of the node, unless the node runs inline and ends.
  void enter(Lock& lock, std::unique_ptr<Node>& node, Backlog& backlog);
  /// Adds the node to its variables' queues. Returns whether the node may run on the host now.
  bool admit(Node& node, Backlog& backlog);
  /// Dispatches a node that holds its variables. Returns whether the node may run on the host now.
  bool route(Node& node);
  void make_runnable(Node& node);
  void release(Node& node, const TicketPtr& ticket);
  void route_granted();
  void retire(Node& node);
  void start_workers();

  const EngineOptions options_;
  const std::uint64_t id_;
  Workers workers_;
  /// The shuffler is null outside the checking mode.
  const std::unique_ptr<OrderFuzzer> shuffler_;
  /// Tells the workers in `linger` that `ready_` has received a node since a worker found it empty.
  alignas(64) std::atomic<bool> has_news_{false};

  Inbox inbox_;

  alignas(64) SpinMutex mutex_;
  bool inbox_is_open_ = false;
  /// This is set if the latest node could have gone through the inbox.
  bool wants_inbox_ = false;
  /// This is set if the latest node had no arrays. Batching such nodes saves more time than it costs.
  bool nodes_are_tiny_ = false;
  Inbox::Nodes arrived_;
  Inbox::Nodes ended_;
  bool push_waits_;
  std::priority_queue<Node*, std::vector<Node*>, RunsLater> ready_;
  std::vector<Node*> granted_;
  /// Lists the eager operators that the workers are running.
  std::vector<const Node*> running_eagerly_;
  /// These count the outstanding calls of `work`, and the calls that are inside a node.
  int working_ = 0;
  int busy_ = 0;

  /// These link the unfinished nodes, in push order.
  Node* oldest_ = nullptr;
  Node* newest_ = nullptr;
  std::uint64_t next_sequence_ = 0;
  std::uint64_t bytes_admitted_ = 0;
  std::uint64_t retired_ = 0;
  /// Holds the value of `retired_` at the last reported stall.
  std::uint64_t stalled_at_ = UINT64_MAX;
  /// The threads that have no `OwnBacklog` share this backlog.
  Backlog backlog_;

  std::condition_variable_any room_;
  int waiting_for_room_ = 0;
  /// This is notified when every node before `awaited_` has finished, when an awaited backlog empties, and,
  /// for `drain`, when the last worker goes idle.
  std::condition_variable_any progress_;
  std::uint64_t awaited_ = UINT64_MAX;
  int draining_ = 0;

  FailureLog failures_;
  std::map<int, std::unique_ptr<GpuQueue>> gpu_queues_;
};

struct EngineAccess {
  static Scheduler& scheduler(Engine& engine) { return *engine.scheduler_; }
  static const VariablePtr& state(const Variable& variable) { return variable.state_; }
  template <typename Take>
  static void take_each(VariableList& list, Take take) {
    for (std::size_t i = 0; i < list.count_; ++i) take(std::move(list.first_[i].state_));
    for (Variable& variable : list.rest_) take(std::move(variable.state_));
  }
  static Variable wrap(VariablePtr state) {
    Variable variable;
    variable.state_ = std::move(state);
    return variable;
  }
};

/// Limits the default engine to this process's share of the cores, unless the engine has started or its
/// number of workers has been set.
void share_cores(int processes);

inline Scheduler& default_scheduler() { return EngineAccess::scheduler(default_engine()); }

}  // namespace sluice::detail
