// Declares how gradients are communicated, for both `distribute` and `KVStore`.
#pragma once

#include <sluice/error.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice::parallel {

/// Lists MXNet's kinds of key-value store. Each spans all the ranks of its communicator. Unlike in MXNet,
/// each can compress.
enum class StoreType : std::uint8_t {
  /// Sums in host memory.
  local,
  /// Sums on the devices that hold the values. GPUs use NCCL, if Sluice was built with it. Ranks that share a
  /// GPU sum on the host.
  device,
  /// Sums as `device` does, but requires GPUs and NCCL.
  nccl,
  /// Each process sums its devices' values on the host. The servers, if any, sum across processes. With one
  /// device each and no servers, it is the same as `device`.
  dist_sync,
  /// Works as `dist_sync` does, but each process sums on its devices.
  dist_device_sync,
  /// The servers hold the weights, and apply each process's gradient as it arrives. Under
  /// `distribute` they follow the processes' mean, and compensate for the delay.
  ///
  /// A process whose loss is not finite pushes nothing. If only some of its gradients are not finite, the
  /// servers leave those out and apply the rest. A parameter that a process does not use gets neither a
  /// gradient nor decay from it, but keeps its velocity. Checkpoints hold the servers' own weights.
  dist_async,
};

/// Takes the names above in any case, and MXNet's "dist" and "dist_sync_device". Throws for any other.
StoreType parse_store_type(std::string_view name, Where where = Where::current());
/// Returns the store's name.
std::string to_string(StoreType type);

/// Compresses the gradients that are sent. The quantization error is added to the next gradient (error
/// feedback). `distribute` scales one- and two-bit quantization to the gradients, and uses only the type. A
/// `KVStore` uses MXNet's quantization, which is described here.
struct Compression {
  /// Selects the encoding.
  enum class Type : std::uint8_t {
    none,
    /// Sends +1 for a value above the threshold, and else −1.
    one_bit,
    /// Sends ±threshold for a value that has reached it, and else 0.
    two_bit,
    float16,
    bfloat16,
  };

  Type type = Type::none;
  double threshold = 0.5;
  /// MXNet's threshold applies to a gradient that is summed over a sender's batch. If the loss is a
  /// mean, give the size of one rank's batch here, and the threshold keeps that meaning.
  int batch_size = 1;
};

}  // namespace sluice::parallel
