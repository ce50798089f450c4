// Holds the process's MPI state. MPI starts once and serves one job after another.
#pragma once

#include <mpi.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "ops/comm/collective.h"
#include "ops/comm/mpi/witness.h"

namespace sluice::detail::mpi {

enum Tag : int { heartbeat_tag, request_tag, values_tag };

struct Library {
  /// Every MPI call holds this mutex, so MPI_THREAD_SERIALIZED is enough.
  std::timed_mutex mutex;
  /// This communicator spans every process. It is separate from the program's own, and returns its errors.
  MPI_Comm everyone = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  /// These are custom reductions: MPI has no 16-bit floats, and its max and min treat NaN inconsistently.
  std::map<std::pair<DType, Combine>, MPI_Op> own_operations;
  std::atomic<bool> in_job{false};
  int jobs_begun = 0;
  /// The witness is active during a job.
  DeathReporter witness;
};

/// Starts MPI at the first call, unless the program has done so. Starting waits up to `seconds` for the other
/// processes. If MPI is started here, it is finalised at exit.
Library& library(double seconds);

/// Returns the message for a failed call's status. During a job it needs the mutex, like any MPI call.
std::string explain(int status);

/// Prints the reason and ends every process. Several processes may find the same fault, so the others wait a
/// moment for process 0 to report it.
[[noreturn]] void end_job(Library& mpi, const std::string& reason) noexcept;

}  // namespace sluice::detail::mpi
