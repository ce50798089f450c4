#include "tests/support/simulated_gpu.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "tests/support/simulated_stream.h"

namespace sluice::testing {

using std::chrono::microseconds;

void SimulatedGpu::set_delays(std::uint32_t seed, microseconds longest) {
  const std::scoped_lock lock(mutex_);
  seed_ = seed;
  longest_delay_ = longest;
}

std::unique_ptr<detail::Stream> SimulatedGpu::create_stream(int device, detail::StreamRole role) {
  const std::scoped_lock lock(mutex_);
  const auto seed = static_cast<std::uint32_t>((((seed_ * kDevices) + device) * detail::kStreamRoles) +
                                               static_cast<std::size_t>(role));
  return make_simulated_stream(seed, longest_delay_, counters_);
}

void* SimulatedGpu::allocate(int device, std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;
  const std::scoped_lock lock(mutex_);
  if (device != kHost && bytes_on_device_[device] + bytes > capacity_) return nullptr;
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, bytes) != 0) return nullptr;
  if (fills_) std::memset(memory, 0xff, bytes);
  block_sizes_[memory] = bytes;
  bytes_on_device_[device] += bytes;
  ++counters_.allocations;
  return memory;
}

void SimulatedGpu::release(int device, void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  bytes_on_device_.at(device) -= block_sizes_.at(memory);
  block_sizes_.erase(memory);
  ++counters_.releases;
  std::free(memory);
}

SimulatedGpu& simulated_gpu() {
  static SimulatedGpu* const installed = [] {
    auto gpus = std::make_unique<SimulatedGpu>();
    SimulatedGpu* address = gpus.get();
    detail::install_gpu_backend(std::move(gpus));
    return address;
  }();
  return *installed;
}

}  // namespace sluice::testing
