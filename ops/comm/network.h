// What a job needs of the other processes. The MPI module implements it.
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
  /// Seconds of silence after which a process counts as lost.
  double timeout;
  /// Seconds that a rank waits for others that are alive.
  double patience;
};

/// The messages from one process to another arrive in order.
struct Outgoing {
  int to;
  const void* data;
  std::size_t bytes;
  /// It is for `receive_request`.
  bool is_request = false;
};
struct Incoming {
  int from;
  void* data;
  std::size_t bytes;
};

/// One job's connections. One thread at a time may call it, and any may call `abort`. A call sleeps
/// while it waits, and if a process is lost or a deadline passes, the job is aborted.
class Network {
 public:
  virtual ~Network() = default;

  [[nodiscard]] virtual int process() const = 0;
  /// Where each process is: "pid 12 on name".
  [[nodiscard]] virtual const std::vector<std::string>& places() const = 0;

  /// Fills `all` with the `bytes` of each process, servers too.
  virtual void gather(const void* own, void* all, std::size_t bytes) = 0;
  /// Every process calls this once. The first `count` are the workers.
  virtual void choose_workers(int count) = 0;
  /// Runs among the workers, in place, with a process for a rank. A gather finds this process's
  /// elements in their place, and a scatter leaves its part at the start.
  virtual void run(const Collective& collective, void* buffer) = 0;

  /// Returns when all have been sent and received.
  virtual void exchange(std::span<const Outgoing> sent, std::span<const Incoming> received) = 0;
  /// Waits for a request from anyone, for as long as it takes. Returns its sender.
  virtual int receive_request(void* request, std::size_t bytes) = 0;
  /// Does not wait, and holds `owner` until the message has left.
  virtual void send_later(const Outgoing& message, std::shared_ptr<const void> owner) = 0;

  /// Waits until every process has called it.
  virtual void leave() = 0;
  /// Prints the reason and ends every process.
  [[noreturn]] virtual void abort(const std::string& reason) noexcept = 0;
};

/// The module's file, beside the library, and the function it exports. That joins the other
/// processes, and its caller owns the result.
inline constexpr const char* kMpiModule = "libsluice_mpi.so";
inline constexpr const char* kMpiEntryPoint = "sluice_mpi_network";
using MpiEntryPoint = Network* (*)(const Deadlines&);

}  // namespace sluice::detail
