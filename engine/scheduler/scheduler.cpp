#include "engine/scheduler/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "engine/gpu/gpu_queue.h"
#include "engine/profile/node_trace.h"
#include "engine/scheduler/channel.h"
#include "engine/scheduler/dependencies.h"
#include "engine/scheduler/parallel.h"
#include "engine/scheduler/pushing.h"
#include "engine/support/fork.h"

namespace sluice::detail {
namespace {

EngineOptions checked(const EngineOptions& options) {
  constexpr int kMostThreads = 4096;
  refuse_forked_child(Where::current());
  if (options.threads < 0 || options.threads > kMostThreads) {
    throw Error("an engine takes 1 to 4096 threads, or 0 for one per core, but got " +
                std::to_string(options.threads));
  }
  if (!(options.stall_seconds >= 0))
    throw Error(fmt::format("stall_seconds must not be negative, but got {}", options.stall_seconds));
  watch_for_fork();
  return options;
}

void tell_peers_of_failure(const Node& node) {
  if (node.channel != nullptr && node.failure != nullptr) node.channel->abandon(node.failure->message);
}

void start_trace(Node& node) {
  if (std::shared_ptr<Timeline> timeline = Timeline::current())
    node.trace = std::make_shared<NodeTrace>(std::move(timeline), node);
}

std::uint64_t new_scheduler_id() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

}  // namespace

Scheduler::Scheduler(const EngineOptions& options)
    : options_(checked(options)),
      id_(new_scheduler_id()),
      workers_(
          options.threads, [](void* self, int worker) { static_cast<Scheduler*>(self)->work(worker); }, this),
      shuffler_(options.check_seed ? std::make_unique<OrderFuzzer>(*options.check_seed) : nullptr),
      push_waits_(options.serial),
      backlog_(new_backlog()) {}

Scheduler::~Scheduler() {
  drain();
  gpu_queues_.clear();
}

VariablePtr Scheduler::new_variable() const {
  auto variable = std::make_shared<VariableState>();
  variable->owner = id_;
  if (checks()) Declared::add(variable);
  return variable;
}

Backlog Scheduler::new_backlog() const { return {.order = options_.serial ? new_variable() : nullptr}; }

void Scheduler::push(std::unique_ptr<Node> node) {
  refuse_forked_child(node->where);
  if (checks()) Declared::check(*node);
  if (node->device.is_gpu()) gpu_backend(node->device);
  if (PushBatch* batch = PushBatch::current(*this)) return batch->add(std::move(node));
  node->is_deferrable = !node->cheap && node->priority == 0 && !node->device.is_gpu() &&
                        node->channel == nullptr && !Timeline::is_recording() &&
                        OwnBacklog::current(*this) == nullptr;
  const std::size_t waiting = node->is_deferrable ? inbox_.leave(node) : 0;
  if (waiting == 0) push_together({&node, 1});
  if (waiting == 1) has_news_.store(true, std::memory_order_relaxed);
}

void Scheduler::push_together(std::span<std::unique_ptr<Node>> nodes) {
  Backlog* own = OwnBacklog::current(*this);
  Backlog& backlog = own != nullptr ? *own : backlog_;
  // A node that pushes cannot wait: the work that it would wait for may be itself.
  const bool may_wait = !thread_role().in_node;

  Lock lock(mutex_);
  if (may_wait) wait_for_room(lock, backlog);
  for (std::unique_ptr<Node>& node : nodes) enter(lock, node, backlog);
  if (push_waits_ && may_wait) wait_for_pushed(lock, next_sequence_);
}

void Scheduler::enter(Lock& lock, std::unique_ptr<Node>& node, Backlog& backlog) {
  close_inbox();
  wants_inbox_ = node->is_deferrable;
  Node* pushed = node.release();
  if (!admit(*pushed, backlog)) return;

  if (pushed->cheap && pushed->channel == nullptr) {
    lock.unlock();
    const ScopedRole role({.in_node = true});
    if (run_on_host(*pushed)) node.reset(pushed);
    lock.lock();
    if (node != nullptr) {
      release(*node, nullptr);
      retire(*node);
    }
  } else {
    make_runnable(*pushed);
  }
  start_workers();
}

bool Scheduler::try_reading(std::span<VariableState* const> variables) {
  if (checks()) return false;
  const Lock lock(mutex_);
  close_inbox();
  if (!std::ranges::all_of(variables,
                           [](const VariableState* variable) { return is_ready_to_read(*variable); }))
    return false;
  for (VariableState* variable : variables) ++variable->readers;
  return true;
}

void Scheduler::end_reading(std::span<VariableState* const> variables) {
  const Lock lock(mutex_);
  for (VariableState* variable : variables) {
    --variable->readers;
    grant_waiting(*variable, granted_);
  }
  if (granted_.empty()) return;
  route_granted();
  start_workers();
}

void Scheduler::make_pushes_wait() {
  const Lock lock(mutex_);
  close_inbox();
  push_waits_ = true;
}

Completion Scheduler::hold(Node& node) {
  if (node.trace != nullptr) node.trace->leave_thread();
  node.holds.fetch_add(1, std::memory_order_relaxed);
  node.has_completion.store(true, std::memory_order_relaxed);
  return Completion(&node);
}

void Scheduler::let_go(Node* node) {
  if (node->holds.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  const ScopedRole role({.in_node = true});  // the node's destructors may push, and must not wait
  finalize_host_node(*node);
  finish(node);
}

void Scheduler::run_on_channel(Node* node) {
  if (run_on_host(*node)) finish(node);
}

void Scheduler::finish(Node* node) {
  const std::unique_ptr<Node> owned(node);
  const Lock lock(mutex_);
  release(*node, nullptr);
  start_workers();
  retire(*node);
}

void Scheduler::issued(Node& node, const TicketPtr& ticket) {
  if (node.run_error != nullptr) node.failure = make_failure(node, node.run_error);
  tell_peers_of_failure(node);
  const Lock lock(mutex_);
  release(node, ticket);
  start_workers();
}

void Scheduler::finished(Node* node, Ticket& ticket, const std::exception_ptr& error) {
  const std::unique_ptr<Node> owned(node);
  const FailurePtr late = error == nullptr ? nullptr : make_failure(*node, error);
  if (late != nullptr && node->channel != nullptr) node->channel->abandon(late->message);
  node->discard();
  const Lock lock(mutex_);
  if (late != nullptr) failures_.add(late, true);
  ticket.finished = true;
  for (Node* waiter : std::exchange(ticket.host_waiters, {})) {
    if (--waiter->blockers == 0) make_runnable(*waiter);
  }
  start_workers();
  retire(*node);
}

void Scheduler::work(int worker) {
  name_this_thread("worker");
  Lock lock(mutex_);
  const ScopedRole role({.in_node = true, .worker = worker, .loops = threads() > 1 ? &workers_ : nullptr});
  std::unique_ptr<Node> ended;  // kept until the mutex is next free
  while (has_work()) {
    if (checks()) shuffler_->hold_back(lock);
    Node* node = ready_.top();
    ready_.pop();
    node->is_queued = false;
    ++busy_;
    const bool is_eager = node->eager_caller != std::thread::id();
    if (is_eager) running_eagerly_.push_back(node);
    start_workers();
    lock.unlock();
    ended.reset();
    if (run_on_host(*node)) ended.reset(node);
    lock.lock();
    --busy_;
    if (is_eager) std::erase(running_eagerly_, node);
    if (ended != nullptr) {
      release(*ended, nullptr);
      retire(*ended);
      if (inbox_is_open_ && ended->is_deferrable) ended_.push_back(std::move(ended));
    }
    if (!ready_.empty()) continue;
    has_news_.store(false, std::memory_order_relaxed);
    const bool gathers = inbox_is_open_ && nodes_are_tiny_;
    lock.unlock();
    ended.reset();
    linger(gathers);
    lock.lock();
    if (wants_inbox_) read_inbox(true);
  }
  if (--working_ == 0 && draining_ > 0) progress_.notify_all();
}

bool Scheduler::has_work() {
  // The nodes in the inbox have priority 0, and were pushed after all the ready nodes.
  if (ready_.empty() || ready_.top()->priority < 0 || is_far_ahead(*ready_.top())) close_inbox();
  return !ready_.empty() && !is_far_ahead(*ready_.top());
}

bool Scheduler::is_far_ahead(const Node& node) const {
  constexpr std::uint64_t kWindowBytes = std::uint64_t{4} << 20U;
  const std::uint64_t window = 2 * static_cast<std::uint64_t>(threads() + 1);
  return node.bytes > 0 && node.priority <= 0 &&
         std::ranges::any_of(running_eagerly_, [&](const Node* running) {
           return running->eager_caller == node.eager_caller && running->sequence + window < node.sequence &&
                  running->bytes_before + kWindowBytes < node.bytes_before;
         });
}

void Scheduler::linger(bool gathers) const {
  constexpr int kLooks = 16;
  for (int look = 0; look < kLooks && !workers_.has_open_loop(); ++look) {
    relax(64);
    if ((!gathers || look >= kLooks / 2) && has_news_.load(std::memory_order_relaxed)) return;
    std::this_thread::yield();
  }
}

bool Scheduler::run_on_host(Node& node) {
  if (!node.skipped) {
    try {
      if (node.trace != nullptr) node.trace->begin(node, nullptr);
      node.run(nullptr);
    } catch (...) {
      node.run_error = std::current_exception();
    }
  }
  if (node.holds.fetch_sub(1, std::memory_order_acq_rel) != 1) return false;
  finalize_host_node(node);
  return true;
}

void Scheduler::finalize_host_node(Node& node) {
  if (node.trace != nullptr) node.trace->finish(nullptr);
  if (node.run_error != nullptr) node.failure = make_failure(node, std::exchange(node.run_error, nullptr));
  tell_peers_of_failure(node);
  node.discard();
}

void Scheduler::read_inbox(bool may_stay_open) {
  inbox_is_open_ = may_stay_open && working_ == most_workers() && !push_waits_ && !is_full(backlog_);
  inbox_.collect(arrived_, ended_,
                 inbox_is_open_ ? Inbox::Room{.nodes = options_.max_pending_nodes - backlog_.nodes,
                                              .bytes = options_.max_pending_bytes - backlog_.bytes}
                                : Inbox::Room{});
  for (std::size_t i = 0; i < arrived_.size(); ++i) {
    if (i + 4 < arrived_.size()) Inbox::prefetch(*arrived_[i + 2], arrived_[i + 4].get());
    Node& node = *arrived_[i].release();
    if (admit(node, backlog_)) make_runnable(node);
  }
  arrived_.clear();
  start_workers();
}

bool Scheduler::is_full(const Backlog& backlog) const {
  return backlog.nodes > 0 &&
         (backlog.nodes >= options_.max_pending_nodes || backlog.bytes >= options_.max_pending_bytes);
}

bool Scheduler::admit(Node& node, Backlog& backlog) {
  const VariablePtr& order = node.channel != nullptr ? node.channel->order() : backlog.order;
  if (order != nullptr) node.uses.push_back({order, Access::write});
  if (node.device.is_gpu()) {
    std::unique_ptr<GpuQueue>& queue = gpu_queues_[node.device.index];
    if (queue == nullptr)
      queue = std::make_unique<GpuQueue>(*this, gpu_backend(node.device), node.device.index);
  }
  if (checks()) shuffler_->enrol(node);
  if (Timeline::is_recording()) start_trace(node);
  nodes_are_tiny_ = node.bytes == 0;
  node.scheduler = this;
  node.backlog = &backlog;
  node.sequence = next_sequence_++;
  node.bytes_before = std::exchange(bytes_admitted_, bytes_admitted_ + node.bytes);
  node.older = std::exchange(newest_, &node);
  (node.older == nullptr ? oldest_ : node.older->newer) = &node;
  ++backlog.nodes;
  backlog.bytes += node.bytes;
  join_variables(node);
  return node.blockers == 0 && route(node);
}

bool Scheduler::route(Node& node) {
  inherit(node);
  if (node.skipped) return true;
  if (node.device.is_gpu()) {
    gpu_queues_[node.device.index]->add(&node);
    return false;
  }
  for (const TicketPtr& ticket : node.predecessors) ticket->host_waiters.push_back(&node);
  node.blockers = static_cast<int>(node.predecessors.size());
  node.predecessors.clear();
  return node.blockers == 0;
}

void Scheduler::make_runnable(Node& node) {
  if (node.caller != nullptr) {
    std::exchange(node.caller, nullptr)->notify_one();
  } else if (node.channel == nullptr || !node.channel->post([this, &node] { run_on_channel(&node); })) {
    ready_.push(&node);
    node.is_queued = true;
    if (!has_news_.load(std::memory_order_relaxed)) has_news_.store(true, std::memory_order_relaxed);
  }
}

void Scheduler::release(Node& node, const TicketPtr& ticket) {
  if (node.failure != nullptr && !node.skipped) failures_.add(node.failure, false);
  leave_variables(node, ticket, granted_);
  route_granted();
}

void Scheduler::route_granted() {
  for (Node* next : granted_) {
    if (route(*next)) make_runnable(*next);
  }
  granted_.clear();
}

void Scheduler::retire(Node& node) {
  (node.older == nullptr ? oldest_ : node.older->newer) = node.newer;
  (node.newer == nullptr ? newest_ : node.newer->older) = node.older;
  ++retired_;
  Backlog& backlog = *node.backlog;
  backlog.bytes -= node.bytes;
  if (--backlog.nodes == 0 && backlog.awaited) progress_.notify_all();

  // Waking a pusher for every node would cost a context switch each, so a full queue first
  // shrinks by an eighth.
  const bool has_room = backlog.nodes <= options_.max_pending_nodes - (options_.max_pending_nodes / 8);
  if (waiting_for_room_ > 0 && has_room && !is_full(backlog)) room_.notify_all();
  if (awaited_ != UINT64_MAX && (oldest_ == nullptr || oldest_->sequence >= awaited_)) {
    awaited_ = UINT64_MAX;
    progress_.notify_all();
  }
}

void Scheduler::start_workers() {
  while (working_ < most_workers() && std::cmp_less(working_ - busy_, ready_.size()) &&
         !is_far_ahead(*ready_.top())) {
    ++working_;
    workers_.start();
  }
}

}  // namespace sluice::detail
