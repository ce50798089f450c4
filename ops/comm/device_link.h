// Declares collectives between GPUs. The CUDA module implements them with NCCL, and tests with threads.
#pragma once

#include <memory>
#include <shared_mutex>
#include <string>

#include "engine/gpu/stream.h"
#include "ops/comm/collective.h"
#include "ops/comm/order_keys.h"

namespace sluice::detail {

/// Says how a rank stops waiting for peers that have failed.
enum class Escape : std::uint8_t {
  /// Another thread calls `DeviceLink::abort`, and the process goes on.
  abort,
  /// The process ends, so nothing is aborted while in use, and any call but `is_ready` may block.
  exit,
};

/// Holds one rank's end of a link. Any thread may call `is_ready` and `abort` during any other call.
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  /// Returns whether the link has finished connecting. Never blocks, and throws if the link has failed.
  virtual bool is_ready() = 0;
  /// Queues a collective, which must not compare floats. `in` may be `out` if their sizes are equal.
  virtual void run(const Collective& collective, const void* in, void* out, Stream& stream) = 0;
  /// Queues the conversion of `count` elements.
  virtual void convert(const OrderKeys& keys, std::int64_t count, Stream& stream) = 0;
  /// Lets the streams go on without the peers. Later calls of `run` throw.
  virtual void abort() noexcept = 0;
  /// Closes the link. Call it once every rank's work has finished.
  virtual void close() = 0;
};

class DeviceLinker {
 public:
  virtual ~DeviceLinker() = default;
  /// Names a GPU among those of all hosts. Ranks that get the same name cannot be linked.
  virtual std::string identify(Device device) = 0;
  /// Returns a unique id, which one rank creates and all ranks pass to `connect`.
  virtual std::string new_id() = 0;
  /// Returns a link that may still be connecting; see `DeviceLink::is_ready`.
  virtual std::unique_ptr<DeviceLink> connect(const std::string& id, int rank, int ranks, Device device,
                                              Escape escape) = 0;
};

/// The CUDA module sets the linker as it loads. Without NCCL it stays null, and data goes through the host.
DeviceLinker*& device_linker();

/// This lock is held exclusively while the ranks of a process launch a collective. It is held shared around
/// CUDA calls that may synchronize a whole device, such as allocations.
std::shared_mutex& launch_gate();

}  // namespace sluice::detail
