// The rules by which variables order nodes and carry failures. The caller holds the scheduler's mutex.
#pragma once

#include <vector>

#include "engine/node.h"

namespace sluice::detail {

/// Puts the node in the queue of each of its variables. `blockers` counts those it must wait for.
void join_variables(Node& node);

/// For a node that holds all its variables: notes whether a failure skips it, and which issued GPU
/// work it must follow.
void inherit(Node& node);

/// Lets go of the variables, leaving the node's outcome on them, and its ticket if it is on a
/// stream. Adds the nodes that now hold all of theirs to `granted`.
void leave_variables(Node& node, const TicketPtr& ticket, std::vector<Node*>& granted);

/// Grants the uses at the head of its queue that can be, and adds the nodes that then hold all of theirs.
void grant_waiting(VariableState& variable, std::vector<Node*>& granted);

/// Whether a read would be granted at once, and would inherit nothing.
bool is_ready_to_read(const VariableState& variable);

}  // namespace sluice::detail
