#pragma once

#include <string>

#include "engine/scheduler/node.h"

namespace sluice::detail {

/// Returns a line for each of the first unfinished nodes, from `oldest` on, that says what the node waits
/// for. The caller must hold the scheduler's mutex.
std::string describe_waits(const Node* oldest);

}  // namespace sluice::detail
