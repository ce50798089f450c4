#pragma once

#include <sluice/parallel/communicator.h>

#include <memory>
#include <vector>

#include "ops/comm/network.h"
#include "ops/comm/team.h"

namespace sluice::detail {

/// Describes this process's part in a job.
struct Part {
  JobSize size;
  /// Lists the devices of the process's ranks. A server has none.
  std::vector<Device> devices;
  /// Counts the worker processes that may run on this process's cores, including itself.
  int core_sharers = 1;
};

/// Connects to the other processes. Returns null unless a launcher has started several.
std::unique_ptr<Network> join_network(const Deadlines& deadlines);

/// Determines this process's part, with the others if `network` is not null. Throws on unsuitable options.
Part find_part(Network* network, const parallel::LaunchOptions& options);

/// Returns the devices of the process that is number `index` among `count` on its host.
std::vector<Device> devices_of_process(const parallel::LaunchOptions& options, int index, int count);

}  // namespace sluice::detail
