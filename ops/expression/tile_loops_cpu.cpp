#include "ops/expression/tile_loops_cpu.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "ops/cpu/vector_math.h"
#include "ops/kernel/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/expression/tile_loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

using Byte = std::uint8_t;

template <typename T, typename Result, typename Function>
HWY_INLINE void map_blocks(const TileOperand& a, const TileOperand& b, void* out, int64_t blocks,
                           Function function) {
  const T* x = static_cast<const T*>(a.data);
  const T* y = static_cast<const T*>(b.data);
  const int64_t x_step = a.step;
  const int64_t y_step = b.step;
  auto* to = static_cast<Result*>(out);
  for (; blocks > 0; --blocks, x += x_step, y += y_step, to += kBlock) {
#pragma omp simd
    for (int64_t i = 0; i < kBlock; ++i) to[i] = function(x[i], y[i]);
  }
}

template <typename T, UnaryFunction F>
void map_unary(const TileOperand& a, const TileOperand& /*b*/, const TileOperand& /*c*/, void* out,
               int64_t blocks) {
  map_blocks<T, T>(a, a, out, blocks, [](T x, T /*same*/) SLUICE_INLINE_LAMBDA { return evaluate(F, x); });
}

/// Takes the exponent, in halves, as a constant if it is that of a scalar.
template <typename T, int... Halves>
HWY_INLINE void map_power(const TileOperand& a, const TileOperand& b, void* out, int64_t blocks) {
  const auto raises = [&]<int Twice>(std::integral_constant<int, Twice>) SLUICE_INLINE_LAMBDA {
    if (*static_cast<const T*>(b.data) != T{Twice} / 2) return false;
    map_blocks<T, T>(a, a, out, blocks,
                     [](T x, T /*same*/) SLUICE_INLINE_LAMBDA { return power_of(x, T{Twice} / 2); });
    return true;
  };
  if (b.step == 0 && (raises(std::integral_constant<int, Halves>()) || ...)) return;
  map_blocks<T, T>(a, b, out, blocks, [](T x, T y) SLUICE_INLINE_LAMBDA { return general_power(x, y); });
}

/// Divides in double, where the remainder of a small quotient is exact. Returns false, and writes nothing, if
/// any element is beyond that.
template <typename T, BinaryFunction F>
HWY_INLINE bool divide_block(const T* a, const T* b, T* out) {
  constexpr double kLargest = std::is_integral_v<T> ? 0x1p31 : 0x1p24;
  std::array<T, kBlock> results;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  int64_t misfits = 0;
#pragma omp simd reduction(+ : misfits)
  for (int64_t i = 0; i < kBlock; ++i) {
    const auto x = static_cast<double>(a[i]);
    const auto y = static_cast<double>(b[i]);
    const double exact = x / y;
    bool fits = std::fabs(exact) < kLargest && std::fabs(y) <= std::numeric_limits<float>::max();
    const double quotient = std::floor(fits ? exact : 0);
    double rest = fits ? x - (quotient * y) : 0;
    if constexpr (std::is_same_v<T, int64_t>) fits &= std::fabs(x) < 0x1p52 && std::fabs(y) < 0x1p52;
    if constexpr (std::is_same_v<T, double>) {
      // Rounding may have lifted the quotient to a whole number.
      rest = std::fma(-quotient, y, x);
      fits &= quotient != exact || rest == 0;
    }
    misfits += fits ? 0 : 1;
    results[i] = static_cast<T>(F == BinaryFunction::floor_divide ? quotient
                                : rest == 0                       ? std::copysign(0.0, x)
                                                                  : rest);
  }
  if (misfits == 0) std::ranges::copy(results, out);
  return misfits == 0;
}

template <typename T, BinaryFunction F>
void map_binary(const TileOperand& a, const TileOperand& b, const TileOperand& /*c*/, void* out,
                int64_t blocks) {
  const auto plain = [](T x, T y) SLUICE_INLINE_LAMBDA { return evaluate(F, x, y); };
  if constexpr (compares(F)) {
    map_blocks<T, Byte>(a, b, out, blocks,
                        [](T x, T y) SLUICE_INLINE_LAMBDA { return compare(F, x, y) ? 1 : 0; });
  } else if constexpr (F == BinaryFunction::power && std::is_floating_point_v<T>) {
    map_power<T, 2, 4, 6, 8, -2, -4, 1, -1, -3>(a, b, out, blocks);
  } else if constexpr ((F == BinaryFunction::floor_divide || F == BinaryFunction::remainder) &&
                       (sizeof(T) < 8 || HWY_NATIVE_FMA)) {
    for (int64_t block = 0; block < blocks; ++block) {
      const T* x = static_cast<const T*>(a.data) + (block * a.step);
      const T* y = static_cast<const T*>(b.data) + (block * b.step);
      T* to = static_cast<T*>(out) + (block * kBlock);
      if (divide_block<T, F>(x, y, to)) continue;
      for (int64_t i = 0; i < kBlock; ++i) to[i] = plain(x[i], y[i]);
    }
  } else {
    map_blocks<T, T>(a, b, out, blocks, plain);
  }
}

template <typename Word>
void select(const TileOperand& condition, const TileOperand& a, const TileOperand& b, void* out,
            int64_t blocks) {
  constexpr hn::ScalableTag<Word> kWords;
  const Byte* chooses = static_cast<const Byte*>(condition.data);
  const Word* x = static_cast<const Word*>(a.data);
  const Word* y = static_cast<const Word*>(b.data);
  const std::array steps{condition.step, a.step, b.step};
  auto* to = static_cast<Word*>(out);
  for (; blocks > 0; --blocks, chooses += steps[0], x += steps[1], y += steps[2], to += kBlock) {
    for (int64_t i = 0; i < kBlock; i += kLanesIn<decltype(kWords)>) {
      const auto is_false = load_as(kWords, chooses + i) == hn::Zero(kWords);
      store_as(kWords, hn::IfThenElse(is_false, load_as(kWords, y + i), load_as(kWords, x + i)), to + i);
    }
  }
}

/// Integers have no loops for the functions whose results are fractional, and floats none for those on bits.
template <typename T, std::size_t... F>
TileLoop unary_loop(UnaryFunction function, std::index_sequence<F...> /*functions*/) {
  using enum UnaryFunction;
  constexpr auto kServed = [](UnaryFunction each) {
    return std::is_floating_point_v<T> || each <= square || (each >= relu && each <= sign) ? each : floor;
  };
  return std::array<TileLoop, sizeof...(F)>{map_unary<T, kServed(UnaryFunction{F})>...}.at(
      static_cast<std::size_t>(function));
}

template <typename T, std::size_t... F>
TileLoop binary_loop(BinaryFunction function, std::index_sequence<F...> /*functions*/) {
  using enum BinaryFunction;
  constexpr auto kServed = [](BinaryFunction each) {
    const bool is_unused = std::is_floating_point_v<T> ? is_bitwise(each) : each == divide || each == arctan2;
    return is_unused ? floor_divide : each;
  };
  return std::array<TileLoop, sizeof...(F)>{map_binary<T, kServed(BinaryFunction{F})>...}.at(
      static_cast<std::size_t>(function));
}

template <typename T, Reduction R>
class Folding {
 public:
  static void fold(const void* values, int64_t groups, int64_t rows, int64_t width, void* totals) {
    const T* from = static_cast<const T*>(values);
    auto* to = static_cast<Total*>(totals);
    for (int64_t group = 0; group < groups; ++group, from += rows * width, to += width) {
      if (width == 1) {
        fold_run(from, rows, to);
      } else if (rows == 1) {
        each_vector(Tag(), width, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
          fold_columns(from + at, 1, 0, count, to + at);
        });
      } else {
        for (int64_t column = 0; column < width; column += kWidth)
          fold_columns(from + column, rows, width, width - column, to + column);
      }
    }
  }

 private:
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  using Tag = hn::ScalableTag<Total>;
  using Totals = hn::Vec<Tag>;
  static constexpr int64_t kWidth = kLanesIn<Tag>;

  static HWY_INLINE Totals combine(Totals a, Totals b) {
    if constexpr (R == Reduction::sum) {
      return hn::Add(a, b);
    } else if constexpr (R == Reduction::prod) {
      return hn::Mul(a, b);
    } else if constexpr (std::is_floating_point_v<T>) {
      return hn::IfThenElse(hn::Or(hn::IsNaN(b), b > a), b, a);
    } else {
      return hn::Max(a, b);
    }
  }

  static HWY_INLINE Totals identity() {
    using Limits = std::numeric_limits<Total>;
    constexpr Total kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return hn::Set(Tag(), R == Reduction::sum ? 0 : R == Reduction::prod ? 1 : kLowest);
  }

  static HWY_INLINE void fold_run(const T* from, int64_t count, Total* total) {
    Totals lanes = hn::IfThenElse(hn::FirstN(Tag(), 1), hn::Set(Tag(), *total), identity());
    int64_t at = 0;
    const auto load = [&](int64_t vector)
                          SLUICE_INLINE_LAMBDA { return load_as(Tag(), from + at + (vector * kWidth)); };
    for (; at + (4 * kWidth) <= count; at += 4 * kWidth)
      lanes = combine(lanes, combine(combine(load(0), load(1)), combine(load(2), load(3))));
    for (; at < count; at += kWidth) {
      const auto exists = hn::FirstN(Tag(), static_cast<std::size_t>(count - at));
      lanes = combine(lanes, hn::IfThenElse(exists, load_as(Tag(), from + at, count - at), identity()));
    }
    if constexpr (kWidth > 4) lanes = combine(lanes, hn::Reverse(Tag(), lanes));
    if constexpr (kWidth > 2) lanes = combine(lanes, hn::Reverse4(Tag(), lanes));
    if constexpr (kWidth > 1) lanes = combine(lanes, hn::Reverse2(Tag(), lanes));
    *total = hn::GetLane(lanes);
  }

  static HWY_INLINE void fold_columns(const T* from, int64_t rows, int64_t stride, int64_t count,
                                      Total* totals) {
    Totals lanes = load_as(Tag(), totals, count);
    for (int64_t row = 0; row < rows; ++row)
      lanes = combine(lanes, load_as(Tag(), from + (row * stride), count));
    store_as(Tag(), lanes, totals, count);
  }
};

template <typename T>
FoldLoop typed_fold(Reduction reduction) {
  if (reduction == Reduction::max) return Folding<T, Reduction::max>::fold;
  return reduction == Reduction::prod ? Folding<T, Reduction::prod>::fold : Folding<T, Reduction::sum>::fold;
}

}  // namespace

TileLoop pick_tile_loop(const Term& term, DType operands) {
  if (term.kind == Term::Kind::select) {
    if (size_of(operands) == 1) return select<Byte>;
    return size_of(operands) == 4 ? select<std::uint32_t> : select<std::uint64_t>;
  }
  constexpr auto kUnary = static_cast<std::size_t>(UnaryFunction::erf) + 1;
  constexpr auto kBinary = static_cast<std::size_t>(BinaryFunction::bitwise_xor) + 1;
  return with_number_type(operands, [&]<typename Stored>(Stored /*zero*/) {
    using T = std::conditional_t<std::is_same_v<Stored, bool>, Byte, Stored>;
    return term.kind == Term::Kind::unary ? unary_loop<T>(term.unary, std::make_index_sequence<kUnary>())
                                          : binary_loop<T>(term.binary, std::make_index_sequence<kBinary>());
  });
}

FoldLoop pick_fold_loop(Reduction reduction, DType dtype) {
  if (dtype == DType::float32) return typed_fold<float>(reduction);
  return dtype == DType::float64 ? typed_fold<double>(reduction) : typed_fold<int64_t>(reduction);
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_tile_loop);
HWY_EXPORT(pick_fold_loop);

TileLoop tile_loop(const Term& term, DType operands) {
  return HWY_DYNAMIC_DISPATCH(pick_tile_loop)(term, operands);
}

FoldLoop fold_loop(Reduction reduction, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(pick_fold_loop)(reduction, dtype);
}

}  // namespace sluice::detail
#endif
