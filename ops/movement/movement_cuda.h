#pragma once

#include <cstdint>

#include "ops/core/strided.h"
#include "ops/cuda/grid.h"
#include "ops/movement/convert.h"

namespace sluice::detail::cuda {

template <typename T>
struct Gather {
  StridedWalk walk;
  const T* x;
  T* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    result[element] = x[walk.at(element).first];
  }
};

template <typename From, typename To>
struct Convert {
  const From* x;
  To* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const { result[element] = convert(x[element]); }
};

/// A stack of row-major matrices.
struct Matrices {
  std::int64_t count;
  std::int64_t rows;
  std::int64_t columns;
};

/// Transposes each matrix. A block passes one square through shared memory, so that both its reads
/// and its writes are of neighbouring elements.
template <typename T>
struct Transpose {
  static constexpr int kSide = 32;
  // The spare column puts the elements of a column in different memory banks.
  using Shared = Fixed<Fixed<T, kSide + 1>, kSide>;

  Matrices source;
  const T* x;
  T* result;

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
        if (inside(row, column))
          square[row][column] = x[start + ((top + row) * source.columns) + left + column];
      }
    });
    block.each([&](int thread) {
      const int row = thread % kSide;
      for (int column = thread / kSide; column < kSide; column += kThreads / kSide) {
        if (inside(row, column))
          result[start + ((left + column) * source.rows) + top + row] = square[row][column];
      }
    });
  }
};

template <typename T>
void transpose(Stream& stream, const Matrices& source, const T* x, T* result) {
  const Transpose<T> program{source, x, result};
  Launcher<Transpose<T>>::launch(stream, source.count * program.squares_down() * program.squares_across(),
                                 program);
}

}  // namespace sluice::detail::cuda
