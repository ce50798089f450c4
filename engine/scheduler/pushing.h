// These scopes change how one thread's pushes reach a scheduler.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/scheduler/node.h"

namespace sluice::detail {

/// While this scope lasts, back-pressure, serial mode and `wait_all` count only this thread's nodes. A rank
/// needs that, because another rank's nodes may be waiting for a collective that it has yet to push.
class OwnBacklog {
 public:
  explicit OwnBacklog(Scheduler& scheduler);
  /// Waits for this thread's nodes.
  ~OwnBacklog();
  OwnBacklog(const OwnBacklog&) = delete;
  OwnBacklog& operator=(const OwnBacklog&) = delete;

  /// Returns this thread's own backlog for `scheduler`, or null if it has none.
  static Backlog* current(const Scheduler& scheduler);

 private:
  Scheduler& scheduler_;
  Backlog backlog_;
  OwnBacklog* before_;
};

/// Buffers this thread's pushes until the scope ends or the thread waits, and then queues them together, with
/// no back-pressure between them.
class PushBatch {
 public:
  explicit PushBatch(Scheduler& scheduler);
  ~PushBatch();
  PushBatch(const PushBatch&) = delete;
  PushBatch& operator=(const PushBatch&) = delete;

  /// Returns this thread's batch for `scheduler`, or null if it has none.
  static PushBatch* current(const Scheduler& scheduler);
  static void release_any(const Scheduler& scheduler);

  void add(std::unique_ptr<Node> node) { nodes_.push_back(std::move(node)); }
  /// Returns whether a buffered node overwrites `variable`.
  [[nodiscard]] bool writes(const VariableState& variable) const;

 private:
  void release();

  Scheduler& scheduler_;
  std::vector<std::unique_ptr<Node>> nodes_;
  PushBatch* before_;
};

/// Lets this thread read some variables as a node would, while the scope lasts. Access is `granted` only if
/// it needs no wait and no variable has a failure to propagate.
class IdleReads {
 public:
  IdleReads(Scheduler& scheduler, std::span<VariableState* const> variables);
  ~IdleReads();
  IdleReads(const IdleReads&) = delete;
  IdleReads& operator=(const IdleReads&) = delete;

  [[nodiscard]] bool granted() const { return granted_; }

 private:
  Scheduler& scheduler_;
  std::span<VariableState* const> variables_;
  bool granted_;
};

}  // namespace sluice::detail
