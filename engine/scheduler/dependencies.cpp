#include "engine/scheduler/dependencies.h"

#include <algorithm>

namespace sluice::detail {
namespace {

bool try_grant(VariableState& variable, Access access) {
  if (variable.has_writer) return false;
  if (access == Access::read) {
    ++variable.readers;
    return true;
  }
  variable.has_writer = variable.readers == 0;
  return variable.has_writer;
}

/// Merges repeated uses of a variable, combining their accesses. Otherwise a node would wait for itself.
void merge_duplicate_uses(Uses& uses) {
  std::size_t kept = 0;
  for (Use& use : uses) {
    if (Use* earlier = use.variable->joining) {
      if (earlier->access != use.access) earlier->access = Access::update;
      continue;
    }
    Use& place = uses[kept++];
    if (&place != &use) place = std::move(use);
    place.variable->joining = &place;
  }
  uses.erase(uses.begin() + static_cast<std::ptrdiff_t>(kept), uses.end());
}

void follow(Node& node, TicketPtr& ticket) {
  if (ticket == nullptr) return;
  if (ticket->finished) {
    ticket = nullptr;
  } else if (node.predecessors.empty() || node.predecessors.back() != ticket) {
    node.predecessors.push_back(ticket);
  }
}

void leave_outcome(const Node& node, VariableState& variable, Access access) {
  const bool keeps_value = access == Access::update && (node.skipped || node.updates_survive);
  if (node.failure == nullptr) {
    variable.failure = node.notice;
    variable.spoiled = false;
  } else if (!keeps_value) {
    variable.failure = node.failure;
    variable.spoiled = true;
  } else if (!variable.spoiled && (variable.failure == nullptr || variable.failure->reported)) {
    variable.failure = node.failure;
  }
}

void leave_ticket(const TicketPtr& ticket, VariableState& variable, Access access) {
  if (access != Access::read) {
    variable.issued_write = ticket;
    variable.issued_reads.clear();
    return;
  }
  std::erase_if(variable.issued_reads, [&](const TicketPtr& read) {
    return read == nullptr || read->finished || read->stream == ticket->stream;
  });
  variable.issued_reads.push_back(ticket);
}

}  // namespace

void join_variables(Node& node) {
  merge_duplicate_uses(node.uses);
  for (Use& use : node.uses) {
    VariableState& variable = *use.variable;
    variable.joining = nullptr;
    if (variable.first == nullptr && try_grant(variable, use.access)) continue;
    use.node = &node;
    (variable.first == nullptr ? variable.first : variable.last->next) = &use;
    variable.last = &use;
    ++node.blockers;
  }
}

void inherit(Node& node) {
  for (const Use& use : node.uses) {
    const VariableState& variable = *use.variable;
    if (use.access == Access::write || variable.failure == nullptr) continue;
    if (variable.spoiled) {
      node.failure = variable.failure;
      node.skipped = true;
      return;
    }
    if (node.notice == nullptr && !variable.failure->reported) node.notice = variable.failure;
  }
  for (const Use& use : node.uses) {
    follow(node, use.variable->issued_write);
    if (use.access == Access::read) continue;
    for (TicketPtr& read : use.variable->issued_reads) follow(node, read);
  }
}

void leave_variables(Node& node, const TicketPtr& ticket, std::vector<Node*>& granted) {
  for (const Use& use : node.uses) {
    VariableState& variable = *use.variable;
    if (ticket != nullptr) leave_ticket(ticket, variable, use.access);
    if (use.access == Access::read) {
      --variable.readers;
    } else {
      variable.has_writer = false;
      leave_outcome(node, variable, use.access);
    }
    grant_waiting(variable, granted);
  }
}

void grant_waiting(VariableState& variable, std::vector<Node*>& granted) {
  while (variable.first != nullptr && try_grant(variable, variable.first->access)) {
    Node* next = variable.first->node;
    variable.first = variable.first->next;
    if (--next->blockers == 0) granted.push_back(next);
  }
}

bool is_ready_to_read(const VariableState& variable) {
  return variable.first == nullptr && !variable.has_writer && variable.failure == nullptr &&
         (variable.issued_write == nullptr || variable.issued_write->finished);
}

}  // namespace sluice::detail
