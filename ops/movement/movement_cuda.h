#pragma once

#include <cstdint>

#include "ops/cuda/pack.h"
#include "ops/kernel/strided.h"

namespace sluice::detail::cuda {

struct Gather {
  StridedWalk walk;
  std::size_t element_bytes;
  const void* x;
  void* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    copy_element(element_bytes, x, walk.at(element).first, result, element);
  }
};

struct Convert {
  /// A pack of a 16-bit type is 16 bytes.
  static constexpr int kLanes = kLanesOf<Float16>;
  using Packs = PacksOf<kLanes>;

  Packs packs;
  Elements x;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    if (fits_float(x.dtype) && fits_float(result.dtype))
      return packs.write(result, index, packs.read(x, index));
    const bool is_real = fits_float(x.dtype) || x.dtype == DType::float64;
    for (std::int64_t i = index * kLanes; i < (index + 1) * kLanes && i < packs.size; ++i)
      is_real ? result.set(i, x.get<double>(i)) : result.set(i, x.get<std::int64_t>(i));
  }
};

/// Copies a region out of a whole array, or into it.
struct MoveRegion {
  /// The walk's first operand is the whole array.
  StridedWalk walk;
  std::int64_t offset;
  std::size_t element_bytes;
  bool extracts;
  const void* from;
  void* to;
  /// If set, this is added to `offset`.
  const std::int64_t* run_time_offset = nullptr;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    const std::int64_t in_whole =
        offset + (run_time_offset != nullptr ? *run_time_offset : 0) + walk.at(element).first;
    copy_element(element_bytes, from, extracts ? in_whole : element, to, extracts ? element : in_whole);
  }
};

/// Describes a batch of row-major matrices.
struct Matrices {
  std::int64_t count;
  std::int64_t rows;
  std::int64_t columns;
};

/// Transposes each matrix. A thread block passes one tile through shared memory, so that both its reads and
/// its writes are coalesced. The elements are floats, and the kernel may change their type.
struct Transpose {
  static constexpr int kSide = 32;
  // The padding column avoids shared-memory bank conflicts when a column is read.
  using Shared = Fixed<Fixed<float, kSide + 1>, kSide>;

  Matrices source;
  Elements x;
  Elements result;

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t squares_down() const { return divide_up(source.rows, kSide); }
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t squares_across() const {
    return divide_up(source.columns, kSide);
  }

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& square) const {
    const std::int64_t band = block.index / squares_across();
    const std::int64_t left = (block.index % squares_across()) * kSide;
    const std::int64_t top = (band % squares_down()) * kSide;
    const std::int64_t start = (band / squares_down()) * source.rows * source.columns;
    const auto inside = [&](int row, int column) {
      return top + row < source.rows && left + column < source.columns;
    };

    block.each([&](int thread) {
      const int column = thread % kSide;
      for (int row = thread / kSide; row < kSide; row += kThreads / kSide) {
        if (!inside(row, column)) continue;
        const std::int64_t at = start + ((top + row) * source.columns) + left + column;
        square[row][column] = x.visit([&](const auto* from) { return widen(from[at]); });
      }
    });
    block.each([&](int thread) {
      const int row = thread % kSide;
      for (int column = thread / kSide; column < kSide; column += kThreads / kSide) {
        if (!inside(row, column)) continue;
        const std::int64_t at = start + ((left + column) * source.rows) + top + row;
        result.visit(
            [&](auto* to) { to[at] = narrow<std::remove_pointer_t<decltype(to)>>(square[row][column]); });
      }
    });
  }
};

inline void transpose(Stream& stream, const Transpose& program) {
  Launcher<Transpose>::launch(
      stream, program.source.count * program.squares_down() * program.squares_across(), program);
}

}  // namespace sluice::detail::cuda
