#include "ops/normalization/row_loops_cpu.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/normalization/row_loops_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {
namespace {

template <typename T>
class Rows {
 public:
  static const RowLoops* loops() {
    static constexpr RowLoops kLoops{
        softmax,   log_softmax,        softmax_backward,    softmax_of_columns, softmax_backward_of_columns,
        normalize, normalize_backward, standardize_backward};
    return &kLoops;
  }

 private:
  using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
  using Tag = hn::ScalableTag<Wide>;
  using V = hn::Vec<Tag>;
  using PerColumn = std::array<Wide, Columns::kWidest>;

  template <typename Element = T>
  static HWY_INLINE V read(const void* array, int64_t at, int64_t count = kLanesIn<Tag>) {
    return load_as(Tag(), static_cast<const Element*>(array) + at, count);
  }

  template <typename Element = T>
  static HWY_INLINE void write(V values, void* array, int64_t at, int64_t count = kLanesIn<Tag>) {
    store_as(Tag(), values, static_cast<Element*>(array) + at, count);
  }

  static HWY_INLINE V all(double value) { return hn::Set(Tag(), static_cast<Wide>(value)); }

  /// Writes `value(at, count)` for each vector of elements [first, first + length).
  template <typename Value>
  static HWY_INLINE void fill(void* out, int64_t first, int64_t length, Value value) {
    each_vector(Tag(), length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      write(value(first + at, count), out, first + at, count);
    });
  }

  /// Sums each of the `Count` vectors that `terms(at, count)` returns. The sums of short runs are added in
  /// double.
  template <int Count, typename Terms>
  static HWY_INLINE std::array<double, Count> sums_of(int64_t first, int64_t length, Terms terms) {
    constexpr int64_t kRun = 64 * kLanesIn<Tag>;
    std::array<double, Count> totals{};
    for (int64_t done = 0; done < length; done += kRun) {
      Line<Count, V> sums;
      for (int i = 0; i < Count; ++i) sums[i] = all(0);
      each_vector(Tag(), std::min(kRun, length - done), [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
        const Line<Count, V> each{terms(first + done + at, count)};
        for (int i = 0; i < Count; ++i) sums[i] += first_lanes(Tag(), each[i], count);
      });
      for (int i = 0; i < Count; ++i) totals[i] += hn::ReduceSum(Tag(), sums[i]);
    }
    return totals;
  }

  template <typename Term>
  static HWY_INLINE double sum_of(int64_t length, Term term) {
    return sums_of<1>(0, length, term)[0];
  }

  static HWY_INLINE V peak_of(const void* x, int64_t length) {
    V peaks = all(-INFINITY);
    each_vector(Tag(), length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      peaks = hn::Max(peaks, first_lanes(Tag(), read(x, at, count), count, -INFINITY));
    });
    return hn::MaxOfLanes(Tag(), peaks);
  }

  static HWY_INLINE V shifted_exp(const void* x, int64_t at, int64_t count, V peak) {
    return exp_lanes(Tag(), first_lanes(Tag(), read(x, at, count) - peak, count));
  }

  static SoftmaxScale softmax(const void* x, int64_t length, void* out) {
    constexpr bool kHoldsWide = std::is_same_v<T, Wide>;
    const V peak = peak_of(x, length);
    const double total = sum_of(length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      const V power = shifted_exp(x, at, count, peak);
      if (kHoldsWide) write(power, out, at, count);
      return power;
    });
    const V share = all(1 / total);
    fill(out, 0, length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return (kHoldsWide ? read(out, at, count) : shifted_exp(x, at, count, peak)) * share;
    });
    return {hn::GetLane(peak), total};
  }

  static void log_softmax(const void* x, int64_t length, void* out) {
    const V peak = peak_of(x, length);
    const V log_total = all(std::log(sum_of(length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return shifted_exp(x, at, count, peak);
    })));
    fill(out, 0, length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return (read(x, at, count) - peak) - log_total;
    });
  }

  static void softmax_backward(const void* dy, const void* y, int64_t length, void* out) {
    const V along = all(sum_of(length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return read(dy, at, count) * read(y, at, count);
    }));
    fill(out, 0, length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return read(y, at, count) * (read(dy, at, count) - along);
    });
  }

  /// Calls `visit(column, at, count)` for each vector of columns, in memory order.
  template <typename Visit>
  static HWY_INLINE void each_of(const Columns columns, int64_t first, int64_t end, Visit visit) {
    for (int64_t row = first; row < end; ++row) {
      each_vector(Tag(), columns.width, [&](int64_t column, int64_t count) SLUICE_INLINE_LAMBDA {
        visit(column, (row * columns.stride) + column, count);
      });
    }
  }

  template <typename Term>
  static HWY_INLINE PerColumn column_sums(const Columns& columns, Term term) {
    constexpr int64_t kRun = 256;
    PerColumn totals{};
    for (int64_t done = 0; done < columns.length; done += kRun) {
      PerColumn sums{};
      each_of(columns, done, std::min(done + kRun, columns.length),
              [&](int64_t column, int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
                write<Wide>(read<Wide>(sums.data(), column) + term(column, at, count), sums.data(), column);
              });
      for (int64_t column = 0; column < columns.width; ++column) totals[column] += sums[column];
    }
    return totals;
  }

  static void softmax_of_columns(const void* x, const Columns& columns, bool logarithm, void* out) {
    PerColumn peaks;
    peaks.fill(-INFINITY);
    const auto peak = [&](int64_t column) SLUICE_INLINE_LAMBDA { return read<Wide>(peaks.data(), column); };
    each_of(columns, 0, columns.length, [&](int64_t column, int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      write<Wide>(hn::Max(peak(column), read(x, at, count)), peaks.data(), column);
    });
    const bool keeps_powers = std::is_same_v<T, Wide> && !logarithm;
    PerColumn totals =
        column_sums(columns, [&](int64_t column, int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
          const V power = shifted_exp(x, at, count, peak(column));
          if (keeps_powers) write(power, out, at, count);
          return power;
        });
    for (int64_t column = 0; column < columns.width; ++column)
      totals[column] = logarithm ? std::log(totals[column]) : 1 / totals[column];
    each_of(columns, 0, columns.length, [&](int64_t column, int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      const V total = read<Wide>(totals.data(), column);
      if (logarithm) return write((read(x, at, count) - peak(column)) - total, out, at, count);
      write((keeps_powers ? read(out, at, count) : shifted_exp(x, at, count, peak(column))) * total, out, at,
            count);
    });
  }

  static void softmax_backward_of_columns(const void* dy, const void* y, const Columns& columns, void* out) {
    const PerColumn along =
        column_sums(columns, [&](int64_t /*column*/, int64_t at, int64_t count)
                                 SLUICE_INLINE_LAMBDA { return read(dy, at, count) * read(y, at, count); });
    each_of(columns, 0, columns.length, [&](int64_t column, int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      write(read(y, at, count) * (read(dy, at, count) - read<Wide>(along.data(), column)), out, at, count);
    });
  }

  /// Normalises a group whose squares overflow.
  static HWY_NOINLINE GroupMoments normalize_huge(const T* x, const NormGroup& group, double epsilon,
                                                  T* out) {
    using Huge = std::conditional_t<std::is_same_v<T, double>, long double, double>;
    const int64_t length = group.channels * group.positions;
    Huge mean = 0;
    Huge squares = 0;
    for (int64_t i = 0; i < length && group.centres; ++i) mean += convert<Wide>(x[i]);
    mean /= static_cast<Huge>(length);
    for (int64_t i = 0; i < length; ++i)
      squares += (convert<Wide>(x[i]) - mean) * (convert<Wide>(x[i]) - mean);
    const Huge scale = 1 / std::sqrt((squares / static_cast<Huge>(length)) + epsilon);
    for (int64_t i = 0; i < length; ++i) {
      const auto standard = static_cast<Wide>((convert<Wide>(x[i]) - mean) * scale);
      out[i] = convert<T>((standard * static_cast<const Wide*>(group.gamma)[i / group.positions]) +
                          static_cast<const Wide*>(group.beta)[i / group.positions]);
    }
    return {static_cast<double>(mean), static_cast<double>(scale)};
  }

  static GroupMoments normalize(const void* x, const NormGroup& given, double epsilon, void* out) {
    const NormGroup group = given;
    const int64_t length = group.channels * group.positions;
    const double share = 1 / static_cast<double>(length);
    const V first = all(convert<Wide>(*static_cast<const T*>(x)));
    const V mean =
        !group.centres
            ? all(0)
            : first + all(share * sum_of(length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
                            return read(x, at, count) - first;
                          }));
    const double variance = share * sum_of(length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
                              const V deviation = read(x, at, count) - mean;
                              return deviation * deviation;
                            });
    if (!std::isfinite(variance))
      return normalize_huge(static_cast<const T*>(x), group, epsilon, static_cast<T*>(out));
    const V scale = all(1 / std::sqrt(variance + epsilon));
    const auto affine = [&](int64_t at, int64_t count, V gamma, V beta) SLUICE_INLINE_LAMBDA {
      return hn::MulAdd((read(x, at, count) - mean) * scale, gamma, beta);
    };
    if (group.positions == 1) {
      fill(out, 0, length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
        return affine(at, count, read<Wide>(group.gamma, at, count), read<Wide>(group.beta, at, count));
      });
    }
    for (int64_t channel = 0; channel < group.channels && group.positions > 1; ++channel) {
      const V gamma = all(static_cast<const Wide*>(group.gamma)[channel]);
      const V beta = all(static_cast<const Wide*>(group.beta)[channel]);
      fill(out, channel * group.positions, group.positions,
           [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA { return affine(at, count, gamma, beta); });
    }
    return {hn::GetLane(mean), hn::GetLane(scale)};
  }

  static void normalize_backward(const void* dy, const void* x, const NormGroup& given, GroupMoments moments,
                                 void* out, void* dgamma, void* dbeta) {
    const NormGroup group = given;
    const auto* gamma = static_cast<const Wide*>(group.gamma);
    // Halves keep the deviation in range.
    const V half_mean = all(moments.mean / 2);
    const V twice_scale = all(moments.scale * 2);
    const auto standard = [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return hn::MulSub(read(x, at, count), all(0.5), half_mean) * twice_scale;
    };
    std::array<double, 2> sums{};
    if (group.positions == 1) {
      sums = sums_of<2>(0, group.channels, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
        const V slope = read(dy, at, count);
        const V product = slope * standard(at, count);
        write<Wide>(read<Wide>(dbeta, at, count) + slope, dbeta, at, count);
        write<Wide>(read<Wide>(dgamma, at, count) + product, dgamma, at, count);
        return Line<2, V>{slope * read<Wide>(gamma, at, count), product * read<Wide>(gamma, at, count)};
      });
    }
    for (int64_t channel = 0; channel < group.channels && group.positions > 1; ++channel) {
      const std::array own = sums_of<2>(
          channel * group.positions, group.positions, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
            return Line<2, V>{read(dy, at, count), read(dy, at, count) * standard(at, count)};
          });
      static_cast<Wide*>(dbeta)[channel] += static_cast<Wide>(own[0]);
      static_cast<Wide*>(dgamma)[channel] += static_cast<Wide>(own[1]);
      sums = {sums[0] + (own[0] * gamma[channel]), sums[1] + (own[1] * gamma[channel])};
    }
    const auto length = static_cast<double>(group.channels * group.positions);
    const V mean = all(group.centres ? sums[0] / length : 0);
    const V along = all(sums[1] / length);
    const V scale = all(moments.scale);
    const auto slope = [&](int64_t at, int64_t count, V factor) SLUICE_INLINE_LAMBDA {
      return hn::NegMulAdd(standard(at, count), along, hn::MulSub(read(dy, at, count), factor, mean)) * scale;
    };
    if (group.positions == 1) {
      fill(out, 0, group.channels, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
        return slope(at, count, read<Wide>(gamma, at, count));
      });
    }
    for (int64_t channel = 0; channel < group.channels && group.positions > 1; ++channel) {
      const V factor = all(gamma[channel]);
      fill(out, channel * group.positions, group.positions,
           [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA { return slope(at, count, factor); });
    }
  }

  static void standardize_backward(const void* dy, const void* y, double scale, int64_t length, void* out) {
    const std::array sums = sums_of<2>(0, length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return Line<2, V>{read(dy, at, count), read(dy, at, count) * read(y, at, count)};
    });
    const V mean = all(sums[0] / static_cast<double>(length));
    const V along = all(sums[1] / static_cast<double>(length));
    fill(out, 0, length, [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
      return hn::NegMulAdd(read(y, at, count), along, read(dy, at, count) - mean) * all(scale);
    });
  }
};

}  // namespace

const RowLoops* pick_row_loops(DType dtype) {
  if (dtype == DType::float64) return Rows<double>::loops();
  return with_float_type(dtype, []<typename T>(T /*zero*/) { return Rows<T>::loops(); });
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {

HWY_EXPORT(pick_row_loops);

const RowLoops& row_loops(DType dtype) { return *HWY_DYNAMIC_DISPATCH(pick_row_loops)(dtype); }

}  // namespace sluice::detail
#endif
