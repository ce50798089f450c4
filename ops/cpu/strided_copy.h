// These loops move elements between a strided array and a dense one. They are chosen at run time for the
// instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/kernel/strided.h"

namespace sluice::detail {

/// Moves the elements at steps [begin, end) of a walk. The dense pointer is to the element of step `begin`.
using RunCopy = void (*)(const StridedWalk& walk, std::int64_t begin, std::int64_t end, const void* from,
                         void* to);

/// A gather reads through the walk, and a scatter writes through it.
RunCopy gather_loop(std::size_t element_bytes);
RunCopy scatter_loop(std::size_t element_bytes);

/// Gathers or scatters a whole walk, on all threads. Transposes go through the registers, a square at a time.
class StridedCopy {
 public:
  enum class Direction : std::uint8_t { gather, scatter };

  StridedCopy(const StridedWalk& walk, std::size_t element_bytes, Direction direction);

  void run(const void* from, void* to) const;

 private:
  void run_transposes(const std::byte* from, std::byte* to) const;

  StridedWalk walk_;
  std::int64_t bytes_;
  bool gathers_;
  RunCopy copy_;
  /// These describe the source of each transpose, and the row stride of its target. They are set if the
  /// strided array is contiguous along an axis other than the last. `walk_` then has only the other axes,
  /// with the strides of the strided array first and those of the dense one second.
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t from_stride_ = 0;
  std::int64_t to_stride_ = 0;
};

}  // namespace sluice::detail
