#include "ops/cpu/strided_copy.h"

#include <cstring>

#include "ops/cpu/runs.h"
#include "ops/kernel/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/strided_copy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

template <typename Word, bool Gathers>
HWY_FLATTEN void copy_runs(const StridedWalk& walk, int64_t begin, int64_t end, const void* from, void* to) {
  constexpr hn::ScalableTag<Word> kWords;
  constexpr int64_t kLongRun = 2048 / sizeof(Word);
  const int64_t stride = walk.stride[walk.axes - 1].first;
  const auto each_run = [&](auto copy) SLUICE_INLINE_LAMBDA {
    for_each_run(walk, begin, end, [&](int64_t step, StridedWalk::Offsets at, int64_t count) HWY_ATTR {
      copy(static_cast<const Word*>(from) + (Gathers ? at.first : step - begin),
           static_cast<Word*>(to) + (Gathers ? step - begin : at.first), count);
    });
  };
  const auto each_with_stride = [&](auto step) SLUICE_INLINE_LAMBDA {
    each_run([&](const Word* source, Word* target, int64_t count) SLUICE_INLINE_LAMBDA {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) target[Gathers ? i : i * step] = source[Gathers ? i * step : i];
    });
  };
  if (stride == 1) {
    each_run([&](const Word* source, Word* target, int64_t count) SLUICE_INLINE_LAMBDA {
      if (count >= kLongRun) {
        std::memmove(target, source, count * sizeof(Word));
        return;
      }
      each_vector(kWords, count, [&](int64_t at, int64_t lanes) SLUICE_INLINE_LAMBDA {
        store_as(kWords, load_as(kWords, source + at, lanes), target + at, lanes);
      });
    });
  } else if (stride == 0 && Gathers) {
    each_run([&](const Word* source, Word* target, int64_t count) SLUICE_INLINE_LAMBDA {
      const auto value = hn::Set(kWords, *source);
      each_vector(kWords, count, [&](int64_t at, int64_t lanes) SLUICE_INLINE_LAMBDA {
        store_as(kWords, value, target + at, lanes);
      });
    });
  } else if (stride == -1) {
    each_with_stride(std::integral_constant<int, -1>());
  } else if (stride == 2 && Gathers) {
    each_with_stride(std::integral_constant<int, 2>());
  } else {
    each_with_stride(stride);
  }
}

/// Narrow words are widened on their way, so that a square of them fits the registers.
template <typename Word>
void transpose_words(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t rows,
                     int64_t columns) {
  using Tag = hn::ScalableTag<std::conditional_t<sizeof(Word) == 8, Word, std::uint32_t>>;
  constexpr int64_t kSide = kLanesIn<Tag>;
  const auto move = [&](int64_t row, int64_t column, int64_t height, int64_t width) SLUICE_INLINE_LAMBDA {
    const Word* source = static_cast<const Word*>(from) + (row * from_stride) + column;
    Word* target = static_cast<Word*>(to) + (column * to_stride) + row;
    Square<Tag> square;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i)
      square[i] = i < height ? load_as(Tag(), source + (i * from_stride), width) : hn::Zero(Tag());
    transpose(Tag(), square);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) {
      if (i < width) store_as(Tag(), square[i], target + (i * to_stride), height);
    }
  };
  for (int64_t column = 0; column < columns; column += kSide) {
    for (int64_t row = 0; row < rows; row += kSide) {
      if (row + kSide <= rows && column + kSide <= columns) {
        move(row, column, kSide, kSide);
      } else {
        move(row, column, rows - row, columns - column);
      }
    }
  }
}

}  // namespace

RunCopy pick_run_copy(std::size_t bytes, bool gathers) {
  RunCopy copy = nullptr;
  with_word_type(bytes, [&]<typename Word>(Word /*zero*/) {
    copy = gathers ? copy_runs<Word, true> : copy_runs<Word, false>;
  });
  return copy;
}

void transpose_any(std::size_t bytes, const void* from, int64_t from_stride, void* to, int64_t to_stride,
                   int64_t rows, int64_t columns) {
  with_word_type(bytes, [&]<typename Word>(Word /*zero*/) {
    transpose_words<Word>(from, from_stride, to, to_stride, rows, columns);
  });
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

using std::int64_t;

HWY_EXPORT(pick_run_copy);
HWY_EXPORT(transpose_any);

RunCopy gather_loop(std::size_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(pick_run_copy)(element_bytes, true);
}
RunCopy scatter_loop(std::size_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(pick_run_copy)(element_bytes, false);
}

StridedCopy::StridedCopy(const StridedWalk& walk, std::size_t element_bytes, Direction direction)
    : walk_(walk),
      bytes_(static_cast<int64_t>(element_bytes)),
      gathers_(direction == Direction::gather),
      copy_(gathers_ ? gather_loop(element_bytes) : scatter_loop(element_bytes)) {
  const int last = walk.axes - 1;
  int along = 0;
  while (along < last && walk.stride[along].first != 1) ++along;
  constexpr int64_t kNarrowest = 6;
  if (along == last || std::abs(walk.stride[last].first) <= 1 ||
      std::min(walk.size[along], walk.size[last]) < kNarrowest)
    return;
  walk_ = {};
  int64_t dense = walk.steps();
  for (int axis = 0; axis < last; ++axis) {
    dense /= walk.size[axis];
    if (axis == along) {
      to_stride_ = dense;
      continue;
    }
    walk_.size[walk_.axes] = walk.size[axis];
    walk_.stride[walk_.axes++] = {walk.stride[axis].first, dense};
  }
  rows_ = walk.size[last];
  columns_ = walk.size[along];
  from_stride_ = walk.stride[last].first;
  if (gathers_) return;
  std::swap(rows_, columns_);
  std::swap(from_stride_, to_stride_);
}

void StridedCopy::run(const void* from, void* to) const {
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  if (rows_ > 0) return run_transposes(source, target);
  constexpr int64_t kBytesPerTask = 64 << 10;
  parallel_for(walk_.steps(), kBytesPerTask / bytes_, [&](int64_t begin, int64_t end) {
    copy_(walk_, begin, end, source + (gathers_ ? 0 : begin * bytes_),
          target + (gathers_ ? begin * bytes_ : 0));
  });
}

void StridedCopy::run_transposes(const std::byte* from, std::byte* to) const {
  constexpr int64_t kRows = 128;
  constexpr int64_t kColumns = 64;
  const int64_t down = divide_up(rows_, kRows);
  const int64_t across = divide_up(columns_, kColumns);
  const int64_t grain = grain_for(std::min(rows_, kRows) * std::min(columns_, kColumns));
  parallel_for(walk_.steps() * across * down, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const auto [strided, dense] = walk_.at(task / down / across);
      const int64_t row = task % down * kRows;
      const int64_t column = task / down % across * kColumns;
      HWY_DYNAMIC_DISPATCH(transpose_any)(
          bytes_, from + (((gathers_ ? strided : dense) + (row * from_stride_) + column) * bytes_),
          from_stride_, to + (((gathers_ ? dense : strided) + (column * to_stride_) + row) * bytes_),
          to_stride_, std::min(kRows, rows_ - row), std::min(kColumns, columns_ - column));
    }
  });
}

}  // namespace sluice::detail
#endif
