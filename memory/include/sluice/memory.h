// Reports on the pools that hold arrays' memory. Any thread may call these functions. See docs/tuning.md.
#pragma once

#include <sluice/device.h>

#include <cstddef>
#include <iosfwd>

namespace sluice {

/// Describes one device's memory pool, in bytes. The CPU's figures include pinned memory.
struct MemoryUsage {
  std::size_t in_use = 0;
  /// Counts the memory that has been freed and is kept for reuse.
  std::size_t cached = 0;
  /// Gives the most memory that has been in use at once since the last `trim_memory`.
  std::size_t peak = 0;
};

/// Returns the device's usage without waiting for queued work. Throws for a GPU that does not exist.
MemoryUsage memory_usage(Device device = cpu());
/// Hands every pool's cached memory back to the system.
void trim_memory();

/// Describes the memory, in bytes, of a compiled graph's intermediate values and workspaces. Inputs, outputs
/// and parameters live outside the arena.
struct MemoryPlan {
  std::size_t arena = 0;
  /// Gives the most memory that is live at one step of the schedule. No arena can be smaller.
  std::size_t peak_live = 0;
  /// Gives the size that the arena would have without buffer reuse.
  std::size_t unshared = 0;
};

/// Prints the three sizes on one line.
std::ostream& operator<<(std::ostream& out, const MemoryPlan& plan);

}  // namespace sluice
