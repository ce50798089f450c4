// Defines how variables order nodes and propagate failures. The caller must hold the scheduler's mutex.
#pragma once

#include <vector>

#include "engine/scheduler/node.h"

namespace sluice::detail {

/// Puts the node in the queue of each of its variables. `blockers` counts the variables it must wait for.
void join_variables(Node& node);

/// Determines whether an upstream failure skips the node, and which launched GPU work the node must follow.
/// The node must hold all its variables.
void inherit(Node& node);

/// Releases the node's variables, recording its outcome on them, and its ticket if it is on a stream. Adds
/// the nodes that now hold all their variables to `granted`.
void leave_variables(Node& node, const TicketPtr& ticket, std::vector<Node*>& granted);

/// Grants as many queued uses as it can, and adds nodes that then hold all their variables to `granted`.
void grant_waiting(VariableState& variable, std::vector<Node*>& granted);

/// Returns whether a read would be granted at once, with no failure to inherit or GPU work to wait for.
bool is_ready_to_read(const VariableState& variable);

}  // namespace sluice::detail
