#include "engine/gpu/gpu_queue.h"

#include <algorithm>

#include "engine/scheduler/parallel.h"
#include "engine/scheduler/scheduler.h"

namespace sluice::detail {
namespace {

using std::chrono::microseconds;

constexpr int kIssuesBetweenPolls = 32;

/// Returns the polling delay. It starts at 0, since the host may be waiting for a short kernel.
microseconds pause_after(int fruitless_polls) {
  constexpr int kEagerPolls = 64;
  constexpr int kLongestPause = 100;
  return microseconds(std::clamp(fruitless_polls - kEagerPolls, 0, kLongestPause));
}

void include(std::vector<Agreement>& agreements, const Agreement& added) {
  const auto same = std::ranges::find(agreements, added.confirmed, &Agreement::confirmed);
  if (same == agreements.end()) return agreements.push_back(added);
  same->needed = std::max(same->needed, added.needed);
}

}  // namespace

GpuQueue::GpuQueue(Scheduler& scheduler, GpuBackend& backend, int device)
    : scheduler_(scheduler), backend_(backend), device_(device), thread_([this] { serve(); }) {}

GpuQueue::~GpuQueue() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void GpuQueue::add(Node* node) {
  const std::scoped_lock lock(mutex_);
  ready_.push(node);
  wake_.notify_one();
}

void GpuQueue::serve() {
  const ScopedRole role({.in_node = true});
  int fruitless_polls = 0;
  while (!stopping_) {
    if (Node* node = next_ready(pause_after(fruitless_polls))) {
      issue(node);
      fruitless_polls = 0;
      if (issued_ % kIssuesBetweenPolls != 0) continue;
    }
    fruitless_polls = retire_finished() ? 0 : std::min(fruitless_polls + 1, 1000);
  }
}

Node* GpuQueue::next_ready(microseconds patience) {
  std::unique_lock lock(mutex_);
  const auto has_news = [this] { return stopping_ || !ready_.empty(); };
  if (issued_ == retired_) {
    wake_.wait(lock, has_news);
  } else if (patience.count() > 0) {
    wake_.wait_for(lock, patience, has_news);
  }
  if (ready_.empty()) return nullptr;
  Node* node = ready_.top();
  ready_.pop();
  return node;
}

void GpuQueue::issue(Node* node) {
  Lane& lane = lanes_.at(static_cast<std::size_t>(node->role));
  const auto ticket = std::make_shared<HeldTicket>();
  try {
    if (lane.stream == nullptr) lane.stream = backend_.create_stream(device_, node->role);
    for (const TicketPtr& before : node->predecessors) {
      if (before->stream == lane.stream.get()) continue;
      lane.stream->wait(*before->event);
      for (const Agreement& each : static_cast<const HeldTicket&>(*before).awaited)
        include(lane.awaited, each);
    }
    if (node->trace != nullptr) {
      clock_for(node->trace->timeline());
      node->trace->begin(*node, lane.stream.get());
    }
    try {
      node->run(lane.stream.get());
    } catch (...) {
      node->run_error = std::current_exception();  // part of its work may be queued, so it needs a ticket
    }
    if (node->trace != nullptr) node->trace->end(lane.stream.get());
    ticket->stream = lane.stream.get();
    ticket->event = lane.stream->record();
  } catch (...) {  // the stream itself is unusable
    if (node->run_error == nullptr) node->run_error = std::current_exception();
    scheduler_.let_go(node);
    return;
  }
  node->predecessors.clear();
  if (node->channel != nullptr) include(lane.awaited, node->channel->agreement());
  std::erase_if(lane.awaited, [](const Agreement& each) { return each.is_reached(); });
  ticket->awaited = lane.awaited;
  lane.in_flight.push_back({.node = node, .ticket = ticket, .order = issued_++});
  scheduler_.issued(*node, ticket);
}

GpuClock& GpuQueue::clock_for(const std::shared_ptr<Timeline>& timeline) {
  if (clock_.timeline == timeline) return clock_;
  const std::unique_ptr<Stream> idle = backend_.create_stream(device_, StreamRole::copy_out);
  std::unique_ptr<Event> mark = idle->record_time();
  while (!mark->finished()) std::this_thread::yield();
  return clock_ = {.timeline = timeline, .mark = std::move(mark), .time = timeline->now()};
}

bool GpuQueue::retire_finished() {
  // Polls until a whole round finds nothing new. Then whatever a finished node had waited for on
  // another stream has been found too, and reports its faults first.
  std::vector<Issued> finished;
  for (bool found = true; found;) {
    found = false;
    for (Lane& lane : lanes_) {
      for (; !lane.in_flight.empty(); lane.in_flight.pop_front()) {
        Issued& oldest = lane.in_flight.front();
        try {
          if (!oldest.ticket->event->finished()) break;
          if (!std::ranges::all_of(oldest.ticket->awaited, &Agreement::is_reached)) break;
          if (const auto& trace = oldest.node->trace) trace->finish(&clock_for(trace->timeline()));
          if (oldest.node->channel != nullptr) oldest.node->channel->finished();
          oldest.node->verify();
        } catch (...) {
          oldest.error = std::current_exception();
        }
        finished.push_back(std::move(oldest));
        found = true;
      }
    }
  }
  std::ranges::sort(finished, {}, &Issued::order);
  retired_ += finished.size();
  for (const Issued& work : finished) scheduler_.finished(work.node, *work.ticket, work.error);
  return !finished.empty();
}

}  // namespace sluice::detail
