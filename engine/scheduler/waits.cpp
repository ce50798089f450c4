// Implements the scheduler's waits.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <utility>

#include <thread>
#include "engine/profile/node_trace.h"
#include "engine/scheduler/dependencies.h"
#include "engine/scheduler/parallel.h"
#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "engine/scheduler/stall.h"
#include "engine/support/fork.h"

namespace sluice::detail {
namespace {

void check_may_wait(Where where) {
  refuse_forked_child(where);
  if (!thread_role().in_node) return;
  throw Error("a node cannot wait, since that could deadlock; list what it needs in its reads", where);
}

}  // namespace

template <typename Done>
void Scheduler::wait_until(Lock& lock, std::condition_variable_any& news, const char* what, const Done& done,
                           double poll) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  if (done()) return;
  // Waking a thread whose core has gone idle takes tens of microseconds, so a short wait stays awake.
  constexpr std::chrono::microseconds kAwake{200};
  for (const Clock::time_point end = Clock::now() + kAwake; &news != &room_ && Clock::now() < end;) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
    if (done()) return;
  }
  std::optional<OrderFuzzer::Demand> demand;
  if (checks()) demand.emplace(*shuffler_, done);
  const double patience = options_.stall_seconds;
  const Seconds look(patience > 0 ? std::min(poll, patience) : poll);
  std::uint64_t seen = retired_;
  for (Clock::time_point since = Clock::now(); !news.wait_for(lock, look, done);) {
    if (std::exchange(seen, retired_) != retired_) since = Clock::now();
    if (patience == 0 || Clock::now() - since < Seconds(patience) || stalled_at_ == retired_) continue;
    stalled_at_ = retired_;
    const std::string report = fmt::format("sluice: no node has ended in {} s of waiting for {}:\n{}",
                                           patience, what, describe_waits(oldest_));
    static_cast<void>(std::fputs(report.c_str(), stderr));
  }
}

void Scheduler::run_here(Node& node) {
  check_may_wait(node.where);
  PushBatch::release_any(*this);
  const Span waiting("wait for a value");
  std::condition_variable_any runnable;
  Lock lock(mutex_);
  close_inbox();
  node.caller = &runnable;
  join_variables(node);
  if (node.blockers != 0 || !route(node))
    wait_until(lock, runnable, "a value", [&] { return node.caller == nullptr; });

  if (!node.skipped) {
    lock.unlock();
    try {
      node.run(nullptr);
    } catch (...) {
      node.run_error = std::current_exception();
    }
    lock.lock();
  }
  release(node, nullptr);
  start_workers();
  if (node.run_error != nullptr) std::rethrow_exception(node.run_error);
  const bool has_news = node.notice != nullptr && !node.notice->reported;
  failures_.report(node.skipped || !has_news ? node.failure : node.notice);
}

void Scheduler::wait_all(Where where) {
  check_may_wait(where);
  PushBatch::release_any(*this);
  const Span waiting("wait_all");
  Lock lock(mutex_);
  close_inbox();
  wait_for_pushed(lock, next_sequence_);
  failures_.report_all();
}

void Scheduler::wait_for(Backlog& backlog) {
  Lock lock(mutex_);
  wait_until_empty(lock, backlog);
}

void Scheduler::drain() {
  Lock lock(mutex_);
  close_inbox();
  ++draining_;
  while (oldest_ != nullptr || working_ > 0) {
    wait_for_nodes_before(lock, next_sequence_);
    progress_.wait(lock, [this] { return working_ == 0 || oldest_ != nullptr; });
  }
  --draining_;
  std::exchange(failures_, {}).warn_if_unnoticed();
}

void Scheduler::wait_for_room(Lock& lock, const Backlog& backlog) {
  // This polls, as `retire` does not signal a little room, and the other nodes may wait for this thread.
  constexpr double kPoll = 0.01;
  close_inbox();
  if (!is_full(backlog)) return;
  const Span waiting("wait for room in the queue");
  const auto has_room = [&] {
    close_inbox();
    return !is_full(backlog);
  };
  ++waiting_for_room_;
  wait_until(lock, room_, "room in the queue", has_room, kPoll);
  --waiting_for_room_;
}

void Scheduler::wait_for_nodes_before(Lock& lock, std::uint64_t sequence) {
  wait_until(lock, progress_, "all that was pushed", [&] {
    if (oldest_ == nullptr || oldest_->sequence >= sequence) return true;
    awaited_ = std::min(awaited_, sequence);
    return false;
  });
}

void Scheduler::wait_until_empty(Lock& lock, Backlog& backlog) {
  backlog.awaited = true;
  wait_until(lock, progress_, "all that a rank pushed", [&] { return backlog.nodes == 0; });
  backlog.awaited = false;
}

void Scheduler::wait_for_pushed(Lock& lock, std::uint64_t sequence) {
  Backlog* own = OwnBacklog::current(*this);
  own != nullptr ? wait_until_empty(lock, *own) : wait_for_nodes_before(lock, sequence);
}

}  // namespace sluice::detail
