#include "ops/matmul/blocked_loops_cpu.h"

#include <algorithm>
#include <cstring>

#include "ops/kernel/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/matmul/blocked_loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/matmul/micro_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

static_assert(kMostRows == kStripRows);

/// Reads a matrix of `Source` elements as vectors of words, with one element in each.
template <typename Word, typename Source>
struct Singles {
  using Element = Source;
  using Tag = hn::ScalableTag<Word>;
  static constexpr int64_t kElements = 1;

  static HWY_INLINE hn::Vec<Tag> along_depth(const Source* from, int64_t count) {
    return load_as(Tag(), from, count);
  }
  static HWY_INLINE hn::Vec<Tag> along_width(const Source* from, const Source* /*next*/, int64_t count) {
    return load_as(Tag(), from, count);
  }
};

#if HWY_TARGET == HWY_AVX3
struct Pairs {
  using Element = BFloat16;
  using Tag = Floats;
  static constexpr int64_t kElements = 2;

  static HWY_INLINE Vec along_depth(const BFloat16* from, int64_t count) {
    return hn::BitCast(Tag(), load_as(hn::ScalableTag<std::uint16_t>(), &from->bits, count));
  }
  /// `next` is the following row, or null if there is none.
  static HWY_INLINE Vec along_width(const BFloat16* from, const BFloat16* next, int64_t count) {
    constexpr hn::ScalableTag<std::uint32_t> kWords;
    const auto low = load_as(kWords, &from->bits, count);
    return hn::BitCast(Tag(),
                       next == nullptr ? low : low | hn::ShiftLeft<16>(load_as(kWords, &next->bits, count)));
  }
};

struct DotOfPairs {
  using Word = float;
  using Tag = Floats;
  [[gnu::target("avx512bf16")]] static Vec apply(Vec a, Vec b, Vec sum) {
    return Vec{
        _mm512_dpbf16_ps(sum.raw, reinterpret_cast<__m512bh>(a.raw), reinterpret_cast<__m512bh>(b.raw))};
  }
};
#endif

template <typename Reader>
class Packer {
 public:
  static void pack(const Matrix& source, int64_t depth, int64_t width, int64_t panel, void* to) {
    const Packer packer(source, depth, width, panel, to);
    source.column_stride == 1 ? packer.copy_rows() : packer.transpose_columns();
  }

 private:
  using Tag = typename Reader::Tag;
  using Word = hn::TFromD<Tag>;
  using Element = typename Reader::Element;
  static constexpr int64_t kWidth = kLanesIn<Tag>;

  Packer(const Matrix& source, int64_t depth, int64_t width, int64_t panel, void* to)
      : from_(source.as<const Element>()),
        stride_(source.column_stride == 1 ? source.row_stride : source.column_stride),
        depth_(depth),
        words_(divide_up(depth, Reader::kElements)),
        width_(width),
        panel_(panel),
        to_(static_cast<Word*>(to)) {}

  [[nodiscard]] int64_t pitch_from(int64_t column) const {
    return std::min(panel_, round_up(width_ - column, kWidth));
  }

  HWY_INLINE void copy_rows() const {
    constexpr int64_t kRowsAhead = 8;
    for (int64_t word = 0; word < words_; ++word) {
      const int64_t k = word * Reader::kElements;
      const Element* row = from_ + (k * stride_);
      const bool has_next = Reader::kElements == 2 && k + 1 < depth_;
      for (int64_t first = 0; first < width_; first += panel_) {
        const int64_t pitch = pitch_from(first);
        Word* to = to_ + (first * words_) + (word * pitch);
        for (int64_t column = first; column < first + pitch; column += kWidth, to += kWidth) {
          for (int64_t i = 0; i < Reader::kElements; ++i)
            __builtin_prefetch(row + ((kRowsAhead + i) * stride_) + column, 0, 2);
          const Element* next = has_next ? row + stride_ + column : nullptr;
          hn::StoreU(Reader::along_width(row + column, next, width_ - column), Tag(), to);
        }
      }
    }
  }

  HWY_INLINE void transpose_columns() const {
    for (int64_t column = 0; column < width_; column += kWidth) {
      const int64_t first = column / panel_ * panel_;
      const int64_t pitch = pitch_from(first);
      Word* to = to_ + (first * words_) + (column - first);
      for (int64_t word = 0; word < words_; word += kWidth, to += kWidth * pitch) {
        const int64_t k = word * Reader::kElements;
        const Element* from = from_ + (column * stride_) + k;
        if (width_ - column >= kWidth && depth_ - k >= kWidth * Reader::kElements) {
          transpose_square(from, kWidth, kWidth * Reader::kElements, kWidth, to, pitch);
        } else {
          transpose_edge(from, width_ - column, depth_ - k, words_ - word, to, pitch);
        }
      }
    }
  }

  HWY_INLINE void transpose_square(const Element* from, int64_t columns, int64_t depth, int64_t words,
                                   Word* to, int64_t pitch) const {
    Square<Tag> square;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kWidth; ++i, from += stride_) {
      __builtin_prefetch(from + (kWidth * stride_), 0, 2);
      square[i] = i < columns ? Reader::along_depth(from, depth) : hn::Zero(Tag());
    }
    transpose(Tag(), square);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kWidth; ++i) {
      if (i < words) hn::StoreU(square[i], Tag(), to + (i * pitch));
    }
  }

  /// Pads the part of a square that exists with zeros.
  HWY_NOINLINE void transpose_edge(const Element* from, int64_t columns, int64_t depth, int64_t words,
                                   Word* to, int64_t pitch) const {
    Square<Tag> square;
    HWY_UNROLL(1)
    for (int64_t i = 0; i < kWidth; ++i)
      square[i] = i < columns ? Reader::along_depth(from + (i * stride_), depth) : hn::Zero(Tag());
    transpose(Tag(), square);
    for (int64_t i = 0; i < std::min(words, kWidth); ++i) hn::StoreU(square[i], Tag(), to + (i * pitch));
  }

  const Element* from_;
  int64_t stride_;
  int64_t depth_;
  int64_t words_;
  int64_t width_;
  int64_t panel_;
  Word* to_;
};

void pack_floats(const Matrix& source, int64_t depth, int64_t width, int64_t panel, void* to) {
  const auto pack = source.dtype == DType::float32    ? Packer<Singles<float, float>>::pack
                    : source.dtype == DType::bfloat16 ? Packer<Singles<float, BFloat16>>::pack
                                                      : Packer<Singles<float, Float16>>::pack;
  pack(source, depth, width, panel, to);
}

void pack_integers(const Matrix& source, int64_t depth, int64_t width, int64_t panel, void* to) {
  const auto pack = source.dtype == DType::int64   ? Packer<Singles<int64_t, int64_t>>::pack
                    : source.dtype == DType::int32 ? Packer<Singles<int64_t, std::int32_t>>::pack
                                                   : Packer<Singles<int64_t, std::uint8_t>>::pack;
  pack(source, depth, width, panel, to);
}

/// If the strip has fewer than `Rows` rows, its last is computed again and is not stored.
template <typename Arithmetic, int Rows, int Vectors>
HWY_INLINE void multiply_packed_block(const GemmStrip& strip, int64_t column, const std::byte* ahead) {
  using Word = typename Arithmetic::Word;
  using Tag = typename Arithmetic::Tag;
  constexpr int64_t kWidth = kLanesIn<Tag>;
  const int64_t rows = strip.rows;
  const bool is_packed = strip.b_word_stride == 0;
  const int64_t b_stride = is_packed ? Vectors * kWidth : strip.b_word_stride / int64_t{sizeof(Word)};
  const Word* b = reinterpret_cast<const Word*>(strip.b) +
                  (is_packed ? (column * strip.panel_words) + (strip.first_word * b_stride) : column);
  const std::byte* a[Rows];  // NOLINT(modernize-avoid-c-arrays)
  const auto result_bytes = static_cast<int64_t>(size_of(strip.result.dtype));
  HWY_UNROLL(6)
  for (int r = 0; r < Rows; ++r) {
    a[r] = strip.a + (std::min<int64_t>(r, rows - 1) * strip.a_row_stride);
    const auto* result =
        strip.result.as<std::byte>() + (((r * strip.result.row_stride) + column) * result_bytes);
    for (int64_t at = 0; at < Vectors * kWidth * result_bytes; at += 64)
      __builtin_prefetch(result + at, 1, 2);
  }

  MicroKernel<Rows, Vectors, Arithmetic> block;
  const int64_t a_stride = strip.a_word_stride;
  const int64_t ahead_step = strip.ahead_step;
  const int64_t end = strip.words * a_stride;
  int64_t at = 0;
  do {
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
    block.accumulate(
        [&](int r) SLUICE_INLINE_LAMBDA {  // NOLINT(modernize-avoid-c-arrays)
          Word word;
          std::memcpy(&word, a[r] + at, sizeof word);
          return word;
        },
        b);
    b += b_stride;
    at += a_stride;
  } while (at != end);

  Word* sums = strip.sums.as<Word>() + column;
  const int64_t stride = strip.sums.row_stride;
  const int64_t last = strip.columns - column - ((Vectors - 1) * kWidth);
  const bool accumulates = strip.accumulates;
  block.each([&](int r, int v, hn::Vec<Tag> sum) SLUICE_INLINE_LAMBDA {
    if (r >= rows) return;
    Word* to = sums + (r * stride) + (v * kWidth);
    const int64_t count = v + 1 < Vectors ? kWidth : last;
    store_as(Tag(), accumulates ? hn::Add(sum, load_as(Tag(), to, count)) : sum, to, count);
  });
}

template <int Rows, int Vectors, typename Word>
HWY_NOINLINE void multiply_packed_panel(MultiplyAdd<Word> arithmetic, const GemmStrip& strip, int64_t column,
                                        const std::byte* ahead) {
  multiply_packed_block<decltype(arithmetic), Rows, Vectors>(strip, column, ahead);
}

#if HWY_TARGET == HWY_AVX3
/// The attribute spares the instruction a Highway target of its own, for which every loop would be compiled.
template <int Rows, int Vectors>
[[gnu::target("avx512bf16"), gnu::flatten]] HWY_NOINLINE void multiply_packed_panel(DotOfPairs /*arithmetic*/,
                                                                                    const GemmStrip& strip,
                                                                                    int64_t column,
                                                                                    const std::byte* ahead) {
  multiply_packed_block<DotOfPairs, Rows, Vectors>(strip, column, ahead);
}
#endif

template <typename Arithmetic, int Rows, int Vectors = kMostVectors>
HWY_INLINE void multiply_columns(const GemmStrip& strip, int64_t column, const std::byte* ahead) {
  if constexpr (Vectors > 1) {
    if (strip.columns - column <= (Vectors - 1) * kLanesIn<typename Arithmetic::Tag>)
      return multiply_columns<Arithmetic, Rows, Vectors - 1>(strip, column, ahead);
  }
  multiply_packed_panel<Rows, Vectors>(Arithmetic(), strip, column, ahead);
}

template <typename Arithmetic>
void multiply(const GemmStrip& strip) {
  constexpr int64_t kPanel = kMostVectors * kLanesIn<typename Arithmetic::Tag>;
  const std::byte* ahead = strip.ahead;
  for (int64_t column = 0; column < strip.columns;
       column += kPanel, ahead += strip.words * strip.ahead_step) {
    if constexpr (std::is_floating_point_v<typename Arithmetic::Word>) {
      if (strip.rows <= 4) {
        strip.rows <= 2 ? multiply_columns<Arithmetic, 2>(strip, column, ahead)
                        : multiply_columns<Arithmetic, 4>(strip, column, ahead);
        continue;
      }
    }
    multiply_columns<Arithmetic, kMostRows>(strip, column, ahead);
  }
}

/// Computes `rows` by `columns` dot products, at most `Rows` by `Columns`.
template <typename Word, typename Source, int Rows, int Columns>
HWY_NOINLINE void dot_block(const Matrix& a, const Matrix& b, int64_t rows, int64_t columns, int64_t depth,
                            const Matrix& sums) {
  using Tag = hn::ScalableTag<Word>;
  const Source* left[Rows];      // NOLINT(modernize-avoid-c-arrays)
  const Source* right[Columns];  // NOLINT(modernize-avoid-c-arrays)
  for (int r = 0; r < Rows; ++r)
    left[r] = a.as<const Source>() + (std::min<int64_t>(r, rows - 1) * a.row_stride);
  for (int c = 0; c < Columns; ++c)
    right[c] = b.as<const Source>() + (std::min<int64_t>(c, columns - 1) * b.column_stride);
  MicroKernel<Rows, Columns, MultiplyAdd<Word>> block;
  const auto add = [&](int64_t k, int64_t count) SLUICE_INLINE_LAMBDA {  // NOLINT(modernize-avoid-c-arrays)
    block.each(
        [&](int r, int c, hn::Vec<Tag>& sum) SLUICE_INLINE_LAMBDA {  // NOLINT(modernize-avoid-c-arrays)
          sum = hn::MulAdd(load_as(Tag(), left[r] + k, count), load_as(Tag(), right[c] + k, count), sum);
        });
  };
  int64_t k = 0;
  for (; k + kLanesIn<Tag> <= depth; k += kLanesIn<Tag>) {
    // b usually streams from memory, in runs that are too short for the hardware's prefetcher.
    HWY_UNROLL(4)
    for (int c = 0; c < Columns; ++c) __builtin_prefetch(right[c] + k + (Columns * b.column_stride));
    add(k, kLanesIn<Tag>);
  }
  Word totals[Rows][Columns];                     // NOLINT(modernize-avoid-c-arrays)
  block.each([&](int r, int c, hn::Vec<Tag> sum)  // NOLINT(modernize-avoid-c-arrays)
             SLUICE_INLINE_LAMBDA { totals[r][c] = hn::ReduceSum(Tag(), sum); });
  for (int64_t r = 0; r < std::min<int64_t>(rows, Rows); ++r) {
    for (int64_t c = 0; c < std::min<int64_t>(columns, Columns); ++c) {
      if (k < depth) {
        totals[r][c] += hn::ReduceSum(
            Tag(), load_as(Tag(), left[r] + k, depth - k) * load_as(Tag(), right[c] + k, depth - k));
      }
      sums.as<Word>()[(r * sums.row_stride) + c] = totals[r][c];
    }
  }
}

template <typename Word, typename Source>
void dot(const Matrix& a, const Matrix& b, int64_t rows, int64_t columns, int64_t depth, const Matrix& sums) {
  constexpr int kColumns = 4;
  constexpr int kRows = kMostVectors;
  for (int64_t column = 0; column < columns; column += kColumns) {
    for (int64_t row = 0; row < rows; row += kRows) {
      const auto block =
          rows - row == 1 ? dot_block<Word, Source, 1, kColumns> : dot_block<Word, Source, kRows, kColumns>;
      block(a.from(row, 0), b.from(0, column), rows - row, columns - column, depth, sums.from(row, column));
    }
  }
}

void dot_floats(const Matrix& a, const Matrix& b, int64_t rows, int64_t columns, int64_t depth,
                const Matrix& sums) {
  const auto typed = a.dtype == DType::float32    ? dot<float, float>
                     : a.dtype == DType::bfloat16 ? dot<float, BFloat16>
                                                  : dot<float, Float16>;
  typed(a, b, rows, columns, depth, sums);
}

template <typename Word, typename Result>
void finish_as(const GemmFinish& work) {
  using Tag = hn::ScalableTag<Word>;
  const auto* bias = work.bias.as<const Result>();
  const int64_t columns = work.columns;
  const bool relu = work.relu;
  for (int64_t row = 0; row < work.rows; ++row) {
    const Word* sums = work.sums.as<Word>() + (row * work.sums.row_stride);
    const Result* addend = work.addend.from(row, 0).template as<const Result>();
    Result* result = work.result.as<Result>() + (row * work.result.row_stride);
    each_vector(Tag(), columns, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      auto value = load_as(Tag(), sums + at, count);
      if (bias != nullptr) value += load_as(Tag(), bias + at, count);
      if (addend != nullptr) value += load_as(Tag(), addend + at, count);
      if (relu) value = hn::IfThenZeroElse(value < hn::Zero(Tag()), value);
      store_as(Tag(), value, result + at, count);
    });
  }
}

void finish_floats(const GemmFinish& work) {
  if (work.result.dtype == DType::float32) return finish_as<float, float>(work);
  work.result.dtype == DType::bfloat16 ? finish_as<float, BFloat16>(work) : finish_as<float, Float16>(work);
}

/// Integers have no epilogue.
void finish_integers(const GemmFinish& work) {
  const Elements result{work.result.data, work.result.dtype};
  for (int64_t row = 0; row < work.rows; ++row) {
    for (int64_t column = 0; column < work.columns; ++column) {
      result.set((row * work.result.row_stride) + column,
                 work.sums.as<int64_t>()[(row * work.sums.row_stride) + column]);
    }
  }
}

template <typename Word>
BlockedLoops loops_of_words() {
  BlockedLoops loops{};
  loops.sum_type = dtype_of<Word>;
  loops.word_elements = 1;
  loops.lanes = kLanesIn<hn::ScalableTag<Word>>;
  loops.panel_width = kMostVectors * loops.lanes;
  loops.multiply = multiply<MultiplyAdd<Word>>;
  return loops;
}

}  // namespace

BlockedLoops pick_blocked_loops(DType dtype, [[maybe_unused]] bool pairs) {
  if (!is_floating(dtype)) {
    BlockedLoops loops = loops_of_words<int64_t>();
    loops.pack = pack_integers;
    loops.finish = finish_integers;
    return loops;
  }
  if (dtype == DType::float64) {
    BlockedLoops loops = loops_of_words<double>();
    loops.pack = Packer<Singles<double, double>>::pack;
    loops.dot = dot<double, double>;
    loops.finish = finish_as<double, double>;
    return loops;
  }
  BlockedLoops loops = loops_of_words<float>();
  loops.pack = pack_floats;
  loops.dot = dot_floats;
  loops.finish = finish_floats;
#if HWY_TARGET == HWY_AVX3
  if (pairs) {
    loops.word_elements = 2;
    loops.pack = Packer<Pairs>::pack;
    loops.multiply = multiply<DotOfPairs>;
  }
#endif
  return loops;
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_blocked_loops);

BlockedLoops blocked_loops(DType dtype, bool pairs) {
  return HWY_DYNAMIC_DISPATCH(pick_blocked_loops)(dtype, pairs);
}

}  // namespace sluice::detail
#endif
