// The vector loops of the blocked GEMM are compiled for each instruction set and chosen at run time.
//
// They multiply *words*. A word is one element in the type of the sums or, on a CPU with AVX512-BF16, a pair
// of bfloat16 elements that are adjacent along the depth.
#pragma once

#include <sluice/dtype.h>

#include <cstddef>
#include <cstdint>

namespace sluice::detail {

/// Points to a matrix. The strides count elements, and one of them is 1.
struct Matrix {
  const void* data;
  DType dtype;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;

  [[nodiscard]] Matrix transposed() const { return {data, dtype, column_stride, row_stride}; }
  [[nodiscard]] Matrix from(std::int64_t row, std::int64_t column) const {
    const std::int64_t offset =
        ((row * row_stride) + (column * column_stride)) * static_cast<std::int64_t>(size_of(dtype));
    return {data == nullptr ? nullptr : static_cast<const std::byte*>(data) + offset, dtype, row_stride,
            column_stride};
  }
  /// A result's data is not const.
  template <typename T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(const_cast<void*>(data));
  }
};

/// A strip has at most this many rows.
inline constexpr std::int64_t kStripRows = 6;

/// Describes the product of a few rows of a with some panels of b. All strides are in bytes.
struct GemmStrip {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t words;
  const std::byte* a;
  std::int64_t a_row_stride;
  std::int64_t a_word_stride;
  const std::byte* b;
  /// This is 0 if b is packed. Then each panel has `panel_words` rows, of which the strip starts at
  /// `first_word`.
  std::int64_t b_word_stride;
  std::int64_t panel_words;
  std::int64_t first_word;
  Matrix sums;
  bool accumulates;
  /// The same columns of these rows are prefetched, since they will be written next.
  Matrix result;
  /// One cache line is prefetched for each word of each panel, from here on and at this pace.
  const std::byte* ahead;
  std::int64_t ahead_step;
};

/// Describes result = relu(sums + bias + addend). The last three have one type, and null data stands for 0.
struct GemmFinish {
  std::int64_t rows;
  std::int64_t columns;
  Matrix sums;
  Matrix bias;
  Matrix addend;
  Matrix result;
  bool relu;
};

struct BlockedLoops {
  DType sum_type;
  /// A word has this many elements.
  std::int64_t word_elements;
  std::int64_t lanes;
  std::int64_t panel_width;
  /// Cuts (depth, width) elements into panels of `panel` columns, each stored as rows of words. The last
  /// panel is padded with zeros to a whole number of vectors.
  void (*pack)(const Matrix& source, std::int64_t depth, std::int64_t width, std::int64_t panel, void* to);
  void (*multiply)(const GemmStrip& strip);
  /// Computes sums = a·b as dot products, where the rows of a and the columns of b are contiguous and have
  /// one type. It is null for integers.
  void (*dot)(const Matrix& a, const Matrix& b, std::int64_t rows, std::int64_t columns, std::int64_t depth,
              const Matrix& sums);
  void (*finish)(const GemmFinish& work);
};

/// Returns the loops for operands of this type. With `pairs`, that must be bfloat16 and the CPU must have
/// AVX512-BF16.
BlockedLoops blocked_loops(DType dtype, bool pairs);

}  // namespace sluice::detail
