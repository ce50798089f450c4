// Any thread may call the functions in this header.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace sluice {

/// Identifies the device that holds an array and runs its operators.
struct Device {
  /// Says whether the device is the CPU or an NVIDIA GPU.
  enum class Kind : std::uint8_t { cpu, gpu };

  Kind kind = Kind::cpu;
  int index = 0;

  /// Returns whether the device is a GPU.
  [[nodiscard]] constexpr bool is_gpu() const { return kind == Kind::gpu; }
  friend constexpr bool operator==(Device, Device) = default;
};

/// Names a CPU device. All indices share the same cores and memory, and can simulate several GPUs.
constexpr Device cpu(int index = 0) { return {.kind = Device::Kind::cpu, .index = index}; }
/// Names a GPU. Whether it exists is checked when it is first used.
constexpr Device gpu(int index = 0) { return {.kind = Device::Kind::gpu, .index = index}; }

/// Returns the number of usable GPUs. With no NVIDIA driver it is 0, and no CUDA library is loaded.
int gpu_count();

/// Returns whether `from` can read the memory of `to` directly. Without peer access, copies between two GPUs
/// pass through the host. Given two GPUs, it throws unless both exist.
bool has_peer_access(Device from, Device to);

/// Returns a name such as "cpu", "cpu:1" or "gpu:0".
std::string to_string(Device device);
/// Prints that name.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace sluice
