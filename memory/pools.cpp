// Defines the process's pools and their memory sources.
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <ostream>

#include "engine/gpu/stream.h"
#include "engine/support/fork.h"
#include "memory/heap.h"
#include "memory/pool.h"

namespace sluice {
namespace detail {
namespace {

struct HostSource final : MemorySource {
  void* allocate(std::size_t bytes) override {
    // Huge pages make the first touch of a large block, and every walk through it, cheaper.
    constexpr std::size_t kHugePage = std::size_t{2} << 20U;
    constexpr std::size_t kCacheLine = 64;
    const bool huge = bytes >= kHugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) return nullptr;
    if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    return memory;
  }
  void release(void* memory) noexcept override { std::free(memory); }
};

struct PinnedSource final : MemorySource {
  PinnedSource(GpuBackend& gpus, int index) : backend(&gpus), device(index) {}
  void* allocate(std::size_t bytes) override { return backend->allocate_pinned(device, bytes); }
  void release(void* memory) noexcept override { backend->release_pinned(device, memory); }
  GpuBackend* backend;
  int device;
};

struct DeviceSource final : MemorySource {
  DeviceSource(GpuBackend& gpus, int index) : backend(&gpus), device(index) {}
  void* allocate(std::size_t bytes) override { return backend->allocate(device, bytes); }
  void release(void* memory) noexcept override { backend->release(device, memory); }
  void fill(void* memory, unsigned char byte, std::size_t bytes) override {
    backend->fill(device, memory, byte, bytes);
  }
  GpuBackend* backend;
  int device;
};

struct GpuPools {
  GpuPools(GpuBackend& backend, int first_used)
      : pinned("pinned host memory", std::make_unique<PinnedSource>(backend, first_used)) {
    for (int index = 0; index < backend.device_count(); ++index) {
      devices.push_back(
          std::make_unique<BlockPool>(to_string(gpu(index)), std::make_unique<DeviceSource>(backend, index)));
    }
  }
  BlockPool pinned;
  std::vector<std::unique_ptr<BlockPool>> devices;
};

constinit std::atomic<GpuPools*> gpu_pools_in_use{nullptr};

GpuPools& gpu_pools(Device device) {
  GpuBackend& backend = gpu_backend(device);
  static GpuPools* const pools = gpu_pools_in_use = new GpuPools(backend, device.index);
  return *pools;
}

}  // namespace

BlockPool& pool_of(Device device) {
  refuse_forked_child(Where::current());
  if (device.is_gpu()) return *gpu_pools(device).devices[static_cast<std::size_t>(device.index)];
  static auto* const host = new BlockPool("the CPU", std::make_unique<HostSource>());
  return *host;
}

BlockPool& pinned_pool(Device gpu) {
  refuse_forked_child(Where::current());
  return gpu_pools(gpu).pinned;
}

}  // namespace detail

MemoryUsage memory_usage(Device device) {
  MemoryUsage usage = detail::pool_of(device).usage();
  if (detail::GpuPools* pools = detail::gpu_pools_in_use; pools != nullptr && !device.is_gpu()) {
    const MemoryUsage pinned = pools->pinned.usage();
    usage = {.in_use = usage.in_use + pinned.in_use,
             .cached = usage.cached + pinned.cached,
             .peak = usage.peak + pinned.peak};
  }
  return usage;
}

void trim_memory() {
  detail::pool_of(cpu()).trim();
  detail::release_free_pages();
  if (detail::GpuPools* pools = detail::gpu_pools_in_use) {
    pools->pinned.trim();
    for (const auto& pool : pools->devices) pool->trim();
  }
}

std::ostream& operator<<(std::ostream& out, const MemoryPlan& plan) {
  using detail::format_bytes;
  return out << "arena " << format_bytes(plan.arena) << " (peak of live values "
             << format_bytes(plan.peak_live) << ", " << format_bytes(plan.unshared) << " with no sharing)";
}

}  // namespace sluice
