#include "ops/pooling/max_loops_cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/max_loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

/// Describes one window over some adjacent channels. All fields are offsets in floats.
struct Window {
  int64_t corner;
  int64_t height;
  int64_t width;
  int64_t row_stride;
  int64_t column_stride;
  /// This is the window's offset in the pooled plane.
  int64_t cell;

  template <typename Visit>
  HWY_INLINE void for_each_pixel(Visit visit) const {
    for (int64_t row = corner; row < corner + height; row += row_stride) {
      for (int64_t pixel = row; pixel < row + width; pixel += column_stride) visit(pixel);
    }
  }
};

/// Calls `visit(lanes, window)` on full vectors of channels, then on eight at a time, then on single ones.
template <typename Visit>
HWY_INLINE void for_each_window(const PoolWindows& windows, int64_t block, IndexRange pooled_rows,
                                Visit visit) {
  const int64_t line = windows.columns.input * block;
  for (int64_t row = pooled_rows.begin; row < pooled_rows.end; ++row) {
    int64_t cell = row * windows.columns.output * block;
    const IndexRange rows = windows.rows.elements_of(row);
    for (int64_t column = 0; column < windows.columns.output; ++column) {
      const IndexRange columns = windows.columns.elements_of(column);
      Window window{.corner = (rows.begin * line) + (columns.begin * block),
                    .height = (rows.end - rows.begin) * line,
                    .width = (columns.end - columns.begin) * block,
                    .row_stride = line,
                    .column_stride = block,
                    .cell = cell};
      cell += block;
      const auto visit_with = [&](auto lanes) HWY_ATTR {
        const auto count = static_cast<int64_t>(hn::MaxLanes(lanes));
        for (; window.cell + count <= cell; window.cell += count, window.corner += count)
          visit(lanes, window);
      };
      visit_with(hn::ScalableTag<float>());
      visit_with(hn::CappedTag<float, 8>());
      visit_with(hn::CappedTag<float, 1>());
    }
  }
}

/// This is the SIMD version of `beats` in ops/reduction/maximum.h: the first NaN beats everything.
template <typename Vec>
HWY_INLINE auto beats(Vec candidate, Vec best) {
  return hn::AndNot(hn::Le(candidate, best), hn::Eq(best, best));
}

void gather(const PoolWindows& windows, int64_t block, IndexRange written, const float* x,
            const float* values, float* y) {
  for_each_window(windows, block, written, [&](auto lanes, const Window& window) HWY_ATTR {
    auto best = hn::LoadU(lanes, x + window.corner);
    auto taken = hn::LoadU(lanes, values + window.corner);
    window.for_each_pixel([&](int64_t pixel) HWY_ATTR {
      const auto candidate = hn::LoadU(lanes, x + pixel);
      const auto wins = beats(candidate, best);
      best = hn::IfThenElse(wins, candidate, best);
      taken = hn::IfThenElse(wins, hn::LoadU(lanes, values + pixel), taken);
    });
    hn::StoreU(taken, lanes, y + window.cell);
  });
}

void scatter(const PoolWindows& windows, int64_t block, IndexRange written, const float* x, const float* dy,
             float* dx) {
  const int64_t line = windows.columns.input * block;
  for_each_window(
      windows, block, windows.rows.windows_over(written), [&](auto lanes, const Window& window) HWY_ATTR {
        auto best = hn::LoadU(lanes, x + window.corner);
        window.for_each_pixel([&](int64_t pixel) HWY_ATTR {
          const auto candidate = hn::LoadU(lanes, x + pixel);
          best = hn::IfThenElse(beats(candidate, best), candidate, best);
        });
        // The first pixel that equals the maximum takes the gradient, and any later ties get zero.
        auto unclaimed = hn::LoadU(lanes, dy + window.cell);
        window.for_each_pixel([&](int64_t pixel) HWY_ATTR {
          const auto loses = beats(best, hn::LoadU(lanes, x + pixel));
          if (pixel >= written.begin * line && pixel < written.end * line)
            hn::StoreU(hn::Add(hn::LoadU(lanes, dx + pixel), hn::IfThenZeroElse(loses, unclaimed)), lanes,
                       dx + pixel);
          unclaimed = hn::IfThenElseZero(loses, unclaimed);
        });
      });
}

}  // namespace

MaxPoolLoops pick_max_pool_loops() { return {.gather = gather, .scatter = scatter}; }

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_max_pool_loops);

MaxPoolLoops max_pool_loops() { return HWY_DYNAMIC_DISPATCH(pick_max_pool_loops)(); }

}  // namespace sluice::detail
#endif
