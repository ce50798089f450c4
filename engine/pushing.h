// Scopes that change how one thread's pushes reach a scheduler.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/node.h"

namespace sluice::detail {

/// While it lasts, back-pressure, serial mode and `wait_all` count only this thread's nodes. A rank
/// needs that: another rank's nodes may be waiting for a collective that it has yet to push.
class OwnBacklog {
 public:
  explicit OwnBacklog(Scheduler& scheduler);
  /// Waits for the nodes.
  ~OwnBacklog();
  OwnBacklog(const OwnBacklog&) = delete;
  OwnBacklog& operator=(const OwnBacklog&) = delete;

  /// Null if this thread has none for `scheduler`.
  static Backlog* current(const Scheduler& scheduler);

 private:
  Scheduler& scheduler_;
  Backlog backlog_;
  OwnBacklog* before_;
};

/// Keeps this thread's pushes back until it ends or the thread waits, and then queues them together,
/// with no wait for room between them.
class HeldPushes {
 public:
  explicit HeldPushes(Scheduler& scheduler);
  ~HeldPushes();
  HeldPushes(const HeldPushes&) = delete;
  HeldPushes& operator=(const HeldPushes&) = delete;

  /// Null if this thread has none for `scheduler`.
  static HeldPushes* current(const Scheduler& scheduler);
  static void release_any(const Scheduler& scheduler);

  void add(std::unique_ptr<Node> node) { nodes_.push_back(std::move(node)); }
  /// Whether a node that is being held overwrites `variable`.
  [[nodiscard]] bool writes(const VariableState& variable) const;

 private:
  void release();

  Scheduler& scheduler_;
  std::vector<std::unique_ptr<Node>> nodes_;
  HeldPushes* before_;
};

/// While it lasts, this thread may read some variables as a node would. It is `granted` only if that takes
/// no wait, and none of them has a failure to pass on.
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
