// Runs kernels while they are being planned, outside the engine, in order to time them or to compare them.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "memory/storage.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

// The CUDA module defines these two functions, and the tests define them for their simulated GPU.

/// Returns a stream that the engine does not use. While it lives, `device` is current on this thread.
std::shared_ptr<Stream> borrow_stream(Device device);
/// Holds what determines how a kernel behaves on a device. Nothing is cached if `model` is empty.
struct GpuIdentity {
  std::string model;
  /// Lists the versions of the driver and of NVIDIA's libraries, and the version and build of Sluice.
  std::string software;
};
GpuIdentity identify_gpu(Device device);

/// Refers to an array in a testbed's memory.
struct Operand {
  TensorType type;
  void* data;

  /// Returns a row-major view of the elements from `first` on. It may be misaligned for a kernel.
  [[nodiscard]] Operand slice(std::int64_t first, const Shape& shape) const;
};

/// Describes seeded uniform values from `low` to `high`, rounded down for integer types or if `whole` is set.
struct Noise {
  std::uint64_t seed;
  double low = -1;
  double high = 1;
  bool whole = false;
};

/// Measures how far a result is from a reference.
struct Deviation {
  double squared_error = 0;
  double squared_reference = 0;
  double largest_error = 0;
  double largest_reference = 0;

  Deviation& operator+=(const Deviation& other);
  /// Returns the larger of the relative errors in the 2-norm and in the maximum norm. The result is NaN if
  /// either array has a value that is not finite.
  [[nodiscard]] double relative() const;
};

/// Owns a stream and scratch memory for use by one thread. All work is queued on the stream, in order.
class Testbed {
 public:
  /// When the GPU is out of memory, `Overflow::to_host` pins up to a quarter of the host's memory, which is
  /// slow but gives the same results.
  enum class Overflow : std::uint8_t { throws, to_host };

  Testbed(Device device, Overflow overflow);
  ~Testbed();
  Testbed(const Testbed&) = delete;
  Testbed& operator=(const Testbed&) = delete;

  [[nodiscard]] Stream& stream() const { return *stream_; }
  /// Allocates memory that reads as NaN in every floating-point type.
  void* poisoned(std::size_t bytes);
  void fill(const Operand& array, const Noise& noise);
  Operand filled(const TensorType& type, const Noise& noise);

  /// Runs a kernel, with its outputs and its workspace poisoned. The kernel must outlive the next wait.
  std::vector<Operand> run(const Kernel& kernel, std::span<const Operand> inputs,
                           std::span<const TensorType> outputs);
  /// Runs an operator in the same way, with the kernel that would normally be chosen for it.
  std::vector<Operand> run(const Op& op, const std::vector<Operand>& inputs);

  /// Compares every `stride`-th element and waits. The other elements of `result` only have to be finite.
  Deviation compare(const Operand& result, const Operand& reference, std::int64_t stride = 1);
  void wait();

 private:
  void* pinned(std::size_t bytes) { return blocks_.emplace_back(pinned_pool(device_), bytes).data(); }

  Device device_;
  std::size_t host_bytes_left_;
  std::shared_ptr<Stream> stream_;
  std::deque<Block> blocks_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace sluice::detail::cuda
