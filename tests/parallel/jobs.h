// The same tests run in one process, and in each of those that mpirun starts.
#pragma once

#include <sluice/parallel.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "tests/support/arrays.h"

namespace sluice::testing {

using parallel::Communicator;

/// One way to spread ranks over the processes that there are.
struct Job {
  int members = 1;
  int workers = 1;
  int servers = 0;

  [[nodiscard]] int ranks() const { return members * workers; }
  [[nodiscard]] std::string name() const;
};

/// Those that this run's processes and devices allow. Skips the test if there is none.
std::vector<Job> jobs();
/// Skips the test if it needs another kind of run.
Job job_of_one_process();
/// Whether a job's GPUs reach each other without the host.
bool has_links(const Job& job);

parallel::LaunchOptions options_for(const Job& job);

template <typename Result>
struct Ranked {
  int rank;
  Result result;
};

/// What `body` returns on each of this process's ranks. Catch2's checks belong outside it.
template <typename Body>
auto on_ranks(const Job& job, const Body& body) {
  using Result = std::invoke_result_t<Body, const Communicator&>;
  std::vector<std::optional<Ranked<Result>>> slots(job.members);
  parallel::launch(
      [&](const Communicator& world) { slots[world.rank() % job.members] = {{world.rank(), body(world)}}; },
      options_for(job));
  std::vector<Ranked<Result>> results;
  for (auto& slot : slots) {
    if (slot.has_value()) results.push_back(std::move(*slot));
  }
  return results;
}

/// Whether every rank has the same bits.
bool is_same_everywhere(const Floats& values, const Communicator& world);

}  // namespace sluice::testing
