#include "ops/pooling/loops_cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

/// This is the SIMD version of `beats` in ops/reduction/maximum.h: the first NaN beats everything.
template <typename Vector>
HWY_INLINE auto beats(Vector candidate, Vector best) {
  return hn::AndNot(hn::Le(candidate, best), hn::Eq(best, best));
}

template <typename T>
class Pooling {
 public:
  static void maximum(const PoolPlane& plane, IndexRange written, const void* values, const void* x,
                      void* y) {
    for_each_cell(plane, written, false, [&](auto lanes, const Cell& cell) HWY_ATTR {
      auto best = read(lanes, x, cell.corner());
      auto taken = read(lanes, values, cell.corner());
      cell.for_each([&](int64_t pixel, int64_t /*row*/, int64_t /*column*/) HWY_ATTR {
        const auto candidate = read(lanes, x, pixel);
        const auto wins = beats(candidate, best);
        best = hn::IfThenElse(wins, candidate, best);
        taken = hn::IfThenElse(wins, read(lanes, values, pixel), taken);
      });
      store_as(lanes, taken, static_cast<T*>(y) + cell.at);
    });
  }

  static void maximum_backward(const PoolPlane& plane, IndexRange written, const void* dy, const void* x,
                               void* out) {
    T* dx = static_cast<T*>(out);
    const int64_t line = std::ssize(plane.columns.windows) * plane.block;
    std::fill(dx + (written.begin * line), dx + (written.end * line), T{});
    const IndexRange pooled{plane.rows.windows[written.begin].begin, plane.rows.windows[written.end - 1].end};
    for_each_cell(plane, pooled, false, [&](auto lanes, const Cell& cell) HWY_ATTR {
      auto best = read(lanes, x, cell.corner());
      cell.for_each([&](int64_t pixel, int64_t /*row*/, int64_t /*column*/) HWY_ATTR {
        const auto candidate = read(lanes, x, pixel);
        best = hn::IfThenElse(beats(candidate, best), candidate, best);
      });
      // The first pixel that equals the maximum takes the gradient, and any later ties get zero.
      auto unclaimed = read(lanes, dy, cell.at);
      cell.for_each([&](int64_t pixel, int64_t row, int64_t /*column*/) HWY_ATTR {
        const auto loses = beats(best, read(lanes, x, pixel));
        if (row >= written.begin && row < written.end)
          store_as(lanes, hn::Add(read(lanes, dx, pixel), hn::IfThenZeroElse(loses, unclaimed)), dx + pixel);
        unclaimed = hn::IfThenElseZero(loses, unclaimed);
      });
    });
  }

  static void average(const PoolPlane& plane, IndexRange written, const void* x, const void* /*unused*/,
                      void* y) {
    for_each_cell(plane, written, false, [&](auto lanes, const Cell& cell) HWY_ATTR {
      const auto share = hn::Set(lanes, share_of(plane, cell.row, cell.column));
      auto sum = hn::Zero(lanes);
      if (plane.block == 1 && cell.columns.end - cell.columns.begin > 4) {
        sum = hn::Set(lanes, sum_of_runs(cell, static_cast<const T*>(x), hn::GetLane(share)));
      } else {
        cell.for_each([&](int64_t pixel, int64_t /*row*/, int64_t /*column*/)
                          HWY_ATTR { sum = hn::MulAdd(read(lanes, x, pixel), share, sum); });
      }
      store_as(lanes, sum, static_cast<T*>(y) + cell.at);
    });
  }

  static void average_backward(const PoolPlane& plane, IndexRange written, const void* dy,
                               const void* /*unused*/, void* dx) {
    for_each_cell(plane, written, true, [&](auto lanes, const Cell& cell) HWY_ATTR {
      auto sum = hn::Zero(lanes);
      cell.for_each([&](int64_t window, int64_t row, int64_t column) HWY_ATTR {
        sum = hn::MulAdd(read(lanes, dy, window), hn::Set(lanes, share_of(plane, row, column)), sum);
      });
      store_as(lanes, sum, static_cast<T*>(dx) + cell.at);
    });
  }

 private:
  using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

  /// Describes some channels of one pixel of a plane, and the rectangle of the other plane that it is tied
  /// to.
  struct Cell {
    int64_t row;
    int64_t column;
    int64_t at;
    IndexRange rows;
    IndexRange columns;
    int64_t channel;
    int64_t line;
    int64_t block;

    [[nodiscard]] HWY_INLINE int64_t corner() const {
      return (rows.begin * line) + (columns.begin * block) + channel;
    }

    /// Calls `visit(offset, row, column)` for each pixel of the rectangle.
    template <typename Visit>
    HWY_INLINE void for_each(Visit visit) const {
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) visit((i * line) + (j * block) + channel, i, j);
      }
    }
  };

  template <typename Tag>
  static HWY_INLINE hn::Vec<Tag> read(Tag lanes, const void* array, int64_t at) {
    return load_as(lanes, static_cast<const T*>(array) + at);
  }

  static HWY_INLINE Wide share_of(const PoolPlane& plane, int64_t row, int64_t column) {
    return static_cast<Wide>(plane.rows.shares[row] * plane.columns.shares[column]);
  }

  /// Sums a wide window of a row-major plane, with vectors along its rows.
  static HWY_INLINE Wide sum_of_runs(const Cell& cell, const T* x, Wide share) {
    constexpr hn::ScalableTag<Wide> kWide;
    auto sums = hn::Zero(kWide);
    for (int64_t row = cell.rows.begin; row < cell.rows.end; ++row) {
      const T* run = x + (row * cell.line) + cell.columns.begin;
      each_vector(kWide, cell.columns.end - cell.columns.begin,
                  [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
                    sums = hn::MulAdd(load_as(kWide, run + at, count), hn::Set(kWide, share), sums);
                  });
    }
    return hn::ReduceSum(kWide, sums);
  }

  /// Calls `visit(lanes, cell)` for these rows of the images or of the pooled plane: on full vectors of
  /// channels, then on eight at a time, then on single ones.
  template <typename Visit>
  static HWY_INLINE void for_each_cell(const PoolPlane& plane, IndexRange rows, bool of_images, Visit visit) {
    const std::vector<IndexRange>& down = of_images ? plane.rows.windows : plane.rows.elements;
    const std::vector<IndexRange>& across = of_images ? plane.columns.windows : plane.columns.elements;
    const int64_t block = plane.block;
    const int64_t width = std::ssize(across);
    const int64_t line = std::ssize(of_images ? plane.columns.elements : plane.columns.windows) * block;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = 0; column < width; ++column) {
        Cell cell{row, column, ((row * width) + column) * block, down[row], across[column], 0, line, block};
        const auto visit_with = [&](auto lanes) SLUICE_INLINE_LAMBDA {
          constexpr int64_t kCount = kLanesIn<decltype(lanes)>;
          for (; cell.channel + kCount <= block; cell.channel += kCount, cell.at += kCount)
            visit(lanes, cell);
        };
        visit_with(hn::ScalableTag<Wide>());
        visit_with(hn::CappedTag<Wide, 8>());
        visit_with(hn::CappedTag<Wide, 1>());
      }
    }
  }
};

}  // namespace

PoolLoop pick_pool_loop(const Pool& op, DType dtype) {
  const auto pick = [&]<typename T>(T /*zero*/) -> PoolLoop {
    if (op.kind == PoolKind::max) return op.backward ? Pooling<T>::maximum_backward : Pooling<T>::maximum;
    return op.backward ? Pooling<T>::average_backward : Pooling<T>::average;
  };
  return dtype == DType::float64 ? pick(0.0) : with_float_type(dtype, pick);
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_pool_loop);

AxisTable::AxisTable(const PoolAxis& axis) {
  for (std::int64_t window = 0; window < axis.output; ++window) {
    const auto [begin, end] = elements.emplace_back(axis.elements_of(window));
    shares.push_back(1 / static_cast<double>(axis.is_adaptive() ? end - begin : axis.window));
  }
  for (std::int64_t element = 0; element < axis.input; ++element)
    windows.push_back(axis.windows_over(element));
}

PoolLoop pool_loop(const Pool& op, DType dtype) { return HWY_DYNAMIC_DISPATCH(pick_pool_loop)(op, dtype); }

}  // namespace sluice::detail
#endif
