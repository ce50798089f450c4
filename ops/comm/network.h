// Declares a job's interface to its other processes. The MPI module implements it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/comm/collective.h"

namespace sluice::detail {

struct Deadlines {
  /// A process counts as lost after this many seconds of silence.
  double timeout;
  /// A rank waits this many seconds for other ranks that are alive.
  double patience;
};

/// The messages from one process to another arrive in order.
struct Outgoing {
  int to;
  const void* data;
  std::size_t bytes;
  /// This is set if the message is meant for `receive_request`.
  bool is_request = false;
};
struct Incoming {
  int from;
  void* data;
  std::size_t bytes;
};

/// Holds one job's connections. One thread at a time may call it, but any thread may call `abort`. A call
/// sleeps while it waits, and the job is aborted if a process is lost or a deadline passes.
class Network {
 public:
  virtual ~Network() = default;

  [[nodiscard]] virtual int process() const = 0;
  /// Returns each process's location, such as "pid 12 on name".
  [[nodiscard]] virtual const std::vector<std::string>& places() const = 0;

  /// All-gathers `bytes` bytes from each process, including the servers, into `all`.
  virtual void gather(const void* own, void* all, std::size_t bytes) = 0;
  /// Every process calls this once. The first `count` are the workers.
  virtual void choose_workers(int count) = 0;
  /// Runs a collective in place, with each worker process as one rank. An all-gather expects this process's
  /// elements at their final offset, and a reduce-scatter leaves this process's part at the start.
  virtual void run(const Collective& collective, void* buffer) = 0;

  /// Returns when all the messages have been sent and received.
  virtual void exchange(std::span<const Outgoing> sent, std::span<const Incoming> received) = 0;
  /// Waits, with no deadline, for a request from any process, and returns the sender.
  virtual int receive_request(void* request, std::size_t bytes) = 0;
  /// Sends a message without waiting, and keeps `owner` alive until the message has left.
  virtual void send_later(const Outgoing& message, std::shared_ptr<const void> owner) = 0;

  /// Waits until every process has called it.
  virtual void leave() = 0;
  /// Prints the reason and ends every process.
  [[noreturn]] virtual void abort(const std::string& reason) noexcept = 0;
};

/// These name the MPI module's file, beside the library, and its entry point. The entry point connects to the
/// other processes, and its caller owns the result.
inline constexpr const char* kMpiModule = "libsluice_mpi.so";
inline constexpr const char* kMpiEntryPoint = "sluice_mpi_network";
using MpiEntryPoint = Network* (*)(const Deadlines&);

}  // namespace sluice::detail
