#include "engine/scheduler/pushing.h"

#include <algorithm>
#include <utility>

#include "engine/scheduler/scheduler.h"

namespace sluice::detail {
namespace {

thread_local OwnBacklog* own_backlog = nullptr;
thread_local PushBatch* held_pushes = nullptr;

}  // namespace

OwnBacklog::OwnBacklog(Scheduler& scheduler)
    : scheduler_(scheduler), backlog_(scheduler.new_backlog()), before_(std::exchange(own_backlog, this)) {}

OwnBacklog::~OwnBacklog() {
  scheduler_.wait_for(backlog_);
  own_backlog = before_;
}

Backlog* OwnBacklog::current(const Scheduler& scheduler) {
  return own_backlog != nullptr && &own_backlog->scheduler_ == &scheduler ? &own_backlog->backlog_ : nullptr;
}

PushBatch::PushBatch(Scheduler& scheduler) : scheduler_(scheduler), before_(held_pushes) {
  if (before_ != nullptr) before_->release();
  held_pushes = this;
}

PushBatch::~PushBatch() {
  release();
  held_pushes = before_;
}

PushBatch* PushBatch::current(const Scheduler& scheduler) {
  return held_pushes != nullptr && &held_pushes->scheduler_ == &scheduler ? held_pushes : nullptr;
}

void PushBatch::release_any(const Scheduler& scheduler) {
  if (PushBatch* held = current(scheduler)) held->release();
}

bool PushBatch::writes(const VariableState& variable) const {
  return std::any_of(nodes_.rbegin(), nodes_.rend(), [&](const std::unique_ptr<Node>& node) {
    return std::ranges::any_of(node->uses, [&](const Use& use) {
      return use.variable.get() == &variable && use.access == Access::write;
    });
  });
}

void PushBatch::release() {
  // A cheap node may run here, and push in turn.
  while (!nodes_.empty()) {
    std::vector<std::unique_ptr<Node>> nodes = std::exchange(nodes_, {});
    scheduler_.push_together(nodes);
  }
}

// Access is refused during a `PushBatch`, because the variables do not know of the buffered writes.
IdleReads::IdleReads(Scheduler& scheduler, std::span<VariableState* const> variables)
    : scheduler_(scheduler),
      variables_(variables),
      granted_(held_pushes == nullptr && scheduler.try_reading(variables)) {}

IdleReads::~IdleReads() {
  if (granted_) scheduler_.end_reading(variables_);
}

}  // namespace sluice::detail
