// Finds the other processes of a job, and shares out the devices and cores among them.
#include "ops/comm/job.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "engine/support/module.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

/// Holds what each process tells the others at startup.
struct Introduction {
  std::array<char, 256> host{};
  cpu_set_t cores{};
  int servers = 0;
};

/// Returns the launcher's process count. Slurm's variable comes last, as the other launchers also run inside
/// its jobs. It is the job step's count, which a batch script that calls no `srun` does not have.
int launched_processes() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Sluice sets none
    if (value != nullptr) return static_cast<int>(std::strtol(value, nullptr, 10));
  }
  return 1;
}

template <typename T>
std::vector<T> gather(Network& network, const T& own) {
  std::vector<T> all(network.places().size());
  network.gather(&own, all.data(), sizeof own);
  return all;
}

void require_same(const std::vector<int>& values, const char* what) {
  if (all_equal(values)) return;
  const auto [usual, odd] = find_disagreement(values);
  require(false, "MPI rank {} has {} {}, but MPI rank {} has {}", odd, values[odd], what, usual,
          values[usual]);
}

bool overlap(const cpu_set_t& a, const cpu_set_t& b) {
  cpu_set_t both;
  CPU_AND(&both, &a, &b);
  return CPU_COUNT(&both) > 0;
}

}  // namespace

std::unique_ptr<Network> join_network(const Deadlines& deadlines) {
  const int launched = launched_processes();
  if (launched <= 1) return nullptr;
  void* entry = load_module(kMpiModule, kMpiEntryPoint, Symbols::shared);  // MPI's plug-ins need its symbols
  require(entry != nullptr, "{} processes were started, but Sluice was built without MPI", launched);
  std::unique_ptr<Network> network(reinterpret_cast<MpiEntryPoint>(entry)(deadlines));
  if (network->places().size() == 1) {
    network->leave();
    require(false,
            "{} processes were started, but MPI sees one; use the mpirun of the MPI that Sluice was built "
            "with, or srun --mpi=pmi2",
            launched);
  }
  return network;
}

std::vector<Device> devices_of_process(const parallel::LaunchOptions& options, int index, int count) {
  std::vector<Device> devices = options.devices;
  if (devices.empty()) devices = {default_device()};
  for (const Device device : devices) {
    require(device.kind == devices[0].kind, "the devices must be all CPUs or all GPUs, but are {} and {}",
            to_string(devices[0]), to_string(device));
    require(std::ranges::count(devices, device) == 1, "{} is listed more than once", to_string(device));
  }
  const int listed = static_cast<int>(devices.size());
  int share = options.devices_per_process > 0 ? std::min(listed, options.devices_per_process) : listed;
  int first = 0;
  if (devices[0].is_gpu() && listed > 1) {
    require(listed >= count && (listed % count == 0 || share <= listed / count),
            "{} GPUs cannot be shared evenly among the {} working processes of this host", listed, count);
    share = std::min(share, listed / count);
    first = index * share;
  }
  return {devices.begin() + first, devices.begin() + first + share};
}

Part find_part(Network* network, const parallel::LaunchOptions& options) {
  const int all = network == nullptr ? 1 : static_cast<int>(network->places().size());
  require(options.servers < all,
          "{} server(s) leave no worker among {} process(es); start one process for each worker and server "
          "with mpirun",
          options.servers, all);
  Part part{.size = {.process = network == nullptr ? 0 : network->process(),
                     .processes = all - options.servers,
                     .servers = options.servers},
            .devices = {}};
  if (network == nullptr) {
    part.devices = devices_of_process(options, 0, 1);
    part.size.members = static_cast<int>(part.devices.size());
    return part;
  }

  Introduction own{.servers = options.servers};
  gethostname(own.host.data(), own.host.size() - 1);
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  const std::vector<Introduction> others = gather(*network, own);
  std::vector<int> servers;
  for (const Introduction& other : others) servers.push_back(other.servers);
  require_same(servers, "server(s)");

  int before = 0;
  int on_host = 0;
  for (int process = 0; process < part.size.processes; ++process) {
    if (others[process].host != own.host) continue;
    ++on_host;
    if (process < part.size.process) ++before;
    if (process != part.size.process && overlap(others[process].cores, own.cores)) ++part.core_sharers;
  }
  if (part.size.process < part.size.processes) part.devices = devices_of_process(options, before, on_host);
  const auto count_on_workers = [&](std::ptrdiff_t count, const char* what) {
    std::vector<int> counts = gather(*network, static_cast<int>(count));
    counts.resize(part.size.processes);
    require_same(counts, what);
    return counts[0];
  };
  count_on_workers(std::ranges::count_if(part.devices, &Device::is_gpu), "GPU(s)");
  part.size.members = count_on_workers(std::ssize(part.devices), "device(s)");
  network->choose_workers(part.size.processes);
  return part;
}

}  // namespace sluice::detail
