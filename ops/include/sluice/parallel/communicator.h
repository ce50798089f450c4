// Declares multi-rank jobs and their collective operators. See docs/distributed.md.
#pragma once

#include <sluice/array.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace sluice::detail {
class Rank;
struct CommunicatorAccess;
}  // namespace sluice::detail

namespace sluice::parallel {

/// Counts what a rank has handed to collectives and servers, without the transport's overhead.
struct Traffic {
  std::int64_t transfers = 0;
  std::int64_t bytes_pushed = 0;
};

/// Identifies a rank within its job. Copies name the same rank.
class Communicator {
 public:
  /// Creates the only rank of a single-rank job, on the default device.
  Communicator() = default;

  /// Returns this rank's number, from 0. Each device of each worker process is a rank, and a process's ranks
  /// are consecutive.
  [[nodiscard]] int rank() const;
  /// Returns the number of ranks in the job.
  [[nodiscard]] int size() const;
  /// Returns this rank's device.
  [[nodiscard]] Device device() const;
  /// These return this process's number, the number of worker processes, and the number of servers. Servers
  /// do not count among the processes.
  [[nodiscard]] int process() const;
  [[nodiscard]] int processes() const;
  [[nodiscard]] int servers() const;

  /// Counts only the transfers that have started, so wait for the transfers of interest first.
  [[nodiscard]] Traffic traffic() const;
  /// Returns a line for each rank and server, with its location and the GPUs to which it has peer access.
  [[nodiscard]] std::string describe() const;

 private:
  friend struct detail::CommunicatorAccess;
  std::shared_ptr<detail::Rank> rank_;
};

struct LaunchOptions {
  /// The devices must be all CPUs or all GPUs; an empty list means the default device. The worker processes
  /// of one host divide a list of several GPUs evenly. With any other list, each process uses the whole list.
  std::vector<Device> devices{};
  /// If this is not 0, a process uses at most this many devices of its share.
  int devices_per_process = 0;
  /// The last `servers` processes are parameter servers, which sum gradients or hold weights.
  int servers = 0;
  /// A process that is silent for this long, because it is dead, stopped or cut off, ends the job.
  /// Processes must reach their first `launch` within five times this of each other.
  double timeout_seconds = 60;
  /// A rank that is alive but keeps another rank waiting for this long also ends the job. So does one that is
  /// this late for a `launch` after the first.
  double patience_seconds = 1800;
};

/// Calls `body` concurrently, once for each of this process's ranks, and returns when every rank of the job
/// has finished. Under `mpirun` or `srun` the job includes all their processes, and the processes of one host
/// divide its cores if no array has been made yet. A server never calls `body`. MPI requires the first call
/// to be on the main thread.
///
/// Each rank has its own default device and random numbers. If a rank fails, the job ends: a single process
/// throws the first failure from here, and several processes print it and exit. `launch` also throws if
/// another `launch` is running in this process.
///
/// The first call starts MPI, which ends at exit. A program that also calls MPI must start it first, with
/// `MPI_THREAD_MULTIPLE`, and finalise it after its last `launch`. Through MPI, a collective takes at most
/// 2³¹ − 1 elements from a process, and a message to or from a server less than 2 GiB; more ends the job with
/// a message.
void launch(const std::function<void(const Communicator& world)>& body, const LaunchOptions& options = {},
            Where where = Where::current());

/// Selects how the ranks' values are combined. A NaN on any rank makes a maximum or a minimum NaN.
enum class Reduce : std::uint8_t { sum, mean, max, min };

// Every rank must call the same collectives in the same order, from one thread at a time, on arrays of one
// size and type. They are operators like any other: they do not wait, and can be compiled. All but `max` and
// `min` can be differentiated, if every rank does so; the gradient is that of the sum of the ranks' outputs.

/// Returns the elementwise reduction of the ranks' arrays. Every rank gets the same bits.
Array all_reduce(const Array& x, const Communicator& world, Reduce how = Reduce::sum,
                 Where where = Where::current());
/// Returns the array of rank `root` on every rank.
Array broadcast(const Array& x, const Communicator& world, int root = 0, Where where = Where::current());
/// Returns this rank's part of the result of `all_reduce`, which is split evenly along its first axis.
Array reduce_scatter(const Array& x, const Communicator& world, Reduce how = Reduce::sum,
                     Where where = Where::current());
/// Returns the ranks' arrays concatenated along their first axis. Scalars make a vector.
Array all_gather(const Array& x, const Communicator& world, Where where = Where::current());

/// Waits until every rank has called it and has finished its work so far. In a graph it does not
/// wait, but holds back the collectives after it.
void barrier(const Communicator& world, Where where = Where::current());

}  // namespace sluice::parallel
