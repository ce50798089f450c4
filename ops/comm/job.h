#pragma once

#include <sluice/parallel/communicator.h>

#include <memory>
#include <vector>

#include "ops/comm/network.h"
#include "ops/comm/team.h"

namespace sluice::detail {

/// This process's part in a job.
struct Part {
  JobSize size;
  /// Those of its ranks; a server has none.
  std::vector<Device> devices;
  /// The working processes that may run on its cores, itself included.
  int core_sharers = 1;
};

/// Null unless a launcher has started several processes.
std::unique_ptr<Network> join_network(const Deadlines& deadlines);

/// Settles it with the other processes, if `network` is not null. Throws if the options do not fit.
Part find_part(Network* network, const parallel::LaunchOptions& options);

/// The devices of the process that is number `index` among `count` on its host.
std::vector<Device> devices_of_process(const parallel::LaunchOptions& options, int index, int count);

}  // namespace sluice::detail
