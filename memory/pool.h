#pragma once

#include <sluice/memory.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace sluice::detail {

/// Supplies a pool with memory. Several threads may call it at once.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  /// Returns null if there is not enough memory.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  /// Sets each byte of a block that is idle.
  virtual void fill(void* memory, unsigned char byte, std::size_t bytes) { std::memset(memory, byte, bytes); }
};

/// The checking mode fills uninitialized and freed memory with this byte, which is NaN in every float type.
inline constexpr unsigned char kPoison = 0xff;

/// This caching allocator keeps freed blocks for reuse, in size classes that waste at most an eighth. The
/// memory that it holds, used or not, stays within a quarter more than the peak in use, plus `kSpareBytes`.
/// Any thread may call it.
///
/// The pool is not stream-aware. A node holds its storage until its GPU work has finished, so a released
/// block is idle on all streams.
class BlockPool {
 public:
  static constexpr std::size_t kSpareBytes = std::size_t{32} << 20U;

  /// `name` completes "out of memory on ...".
  BlockPool(std::string name, std::unique_ptr<MemorySource> source);
  ~BlockPool();
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;

  /// Throws, naming the sizes requested and in use, if memory runs out even with the cache freed.
  void* allocate(std::size_t bytes);
  /// `bytes` must be the size that was requested.
  void release(void* memory, std::size_t bytes) noexcept;
  void trim();
  [[nodiscard]] MemoryUsage usage();

 private:
  struct SizeClass {
    std::vector<void*> free;
    std::size_t blocks = 0;
    std::uint64_t last_used = 0;
  };
  static constexpr std::size_t kClasses = 400;

  using Lock = std::unique_lock<std::mutex>;

  // These two methods drop the lock to call the source. A driver may wait there for a collective, which
  // another rank can only join once it has used the pool.
  void evict_down_to(Lock& lock, std::size_t cached_bytes);
  void* allocate_new(Lock& lock, std::size_t index);
  void poison(void* memory, std::size_t bytes) noexcept;
  /// Reports the memory in use to the profiler.
  void show_use() const;

  std::string name_;
  std::unique_ptr<MemorySource> source_;
  std::mutex mutex_;
  std::array<SizeClass, kClasses> classes_;
  std::uint64_t clock_ = 0;
  MemoryUsage usage_;
};

/// Returns the device's pool, which is never destroyed. Throws in a forked child, as its lock may be held.
BlockPool& pool_of(Device device);
/// Returns the pool of pinned host memory, which a GPU can copy asynchronously. `gpu` must exist.
BlockPool& pinned_pool(Device gpu);

/// Returns text such as "1.5 MiB".
std::string format_bytes(std::size_t bytes);

}  // namespace sluice::detail
