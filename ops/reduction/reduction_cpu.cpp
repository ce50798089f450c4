// Sums accumulate in double and are partitioned by shape alone, so they do not depend on the thread count.
#include <limits>
#include <numeric>
#include <utility>

#include "ops/cpu/runs.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"
#include "ops/reduction/maximum.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using Offsets = StridedWalk::Offsets;

/// Integers are accumulated unsigned, so that overflow wraps around.
template <typename T>
struct Summing {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;
  using Result = std::conditional_t<std::is_floating_point_v<T>, T, int64_t>;
  static constexpr Total kStart = 0;
  static Total combine(Total total, Total value) { return total + value; }
};

template <typename T>
struct Multiplying : Summing<T> {
  using Total = typename Summing<T>::Total;
  static constexpr Total kStart = 1;
  static Total combine(Total total, Total value) { return total * value; }
};

template <typename T>
struct Maximising {
  using Total = T;
  using Result = T;
  using Limits = std::numeric_limits<T>;
  static constexpr Total kStart = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static Total combine(Total best, Total value) { return beats(value, best) ? value : best; }
};

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Reduce& op, const KernelRequest& request)
      : walk_(reduction_walk(request.inputs[0].shape, op.axes, request.view(0))),
        count_(walk_.reduced.steps()),
        reduction_(op.reduction),
        dtype_(request.inputs[0].dtype),
        divisor_(op.reduction == Reduction::mean ? static_cast<double>(count_) : 1) {
    needs_.strided_inputs = slots(0);
  }

  void run(const KernelCall& call) const override {
    with_number_type(dtype_, [&]<typename T>(T /*zero*/) {
      if (reduction_ == Reduction::max) return reduce<Maximising<T>>(call.input<T>(0), call.outputs[0]);
      if (reduction_ == Reduction::prod) return reduce<Multiplying<T>>(call.input<T>(0), call.outputs[0]);
      reduce<Summing<T>>(call.input<T>(0), call.outputs[0]);
    });
  }

 private:
  static constexpr int64_t kColumns = 256;
  static constexpr int64_t kMostParts = 64;

  template <typename Rule, typename T>
  void reduce(const T* x, void* result) const {
    auto* out = static_cast<typename Rule::Result*>(result);
    if (count_ == 0) {  // `x` is null, so no offset may be added to it.
      std::fill_n(out, walk_.kept.steps(), finish<Rule>(Rule::kStart));
      return;
    }
    const bool outputs_adjoin = walk_.kept.stride[walk_.kept.axes - 1].first == 1;
    const int64_t grain = std::max(grain_for(count_), outputs_adjoin ? kColumns : 1);
    parallel_for(walk_.kept.steps(), grain, [&](int64_t begin, int64_t end) {
      if (!outputs_adjoin) {
        for (int64_t i = begin; i < end; ++i)
          out[i] = finish<Rule>(reduce_rows<Rule>(x + walk_.kept.at(i).first));
        return;
      }
      for_each_run(walk_.kept, begin, end, [&](int64_t step, Offsets at, int64_t count) {
        for (int64_t done = 0; done < count; done += kColumns) {
          reduce_columns<Rule>(x + at.first + done, std::min(kColumns, count - done), out + step + done);
        }
      });
    });
  }

  /// Reduces one output whose values are stored in contiguous runs.
  template <typename Rule, typename T>
  typename Rule::Total reduce_rows(const T* x) const {
    std::array<typename Rule::Total, kMostParts> totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const int64_t parts = std::clamp<int64_t>(count_ / kElementsPerTask, 1, kMostParts);
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        totals[static_cast<std::size_t>(part)] =
            reduce_part<Rule>(x, count_ * part / parts, count_ * (part + 1) / parts);
      }
    });
    return std::accumulate(totals.begin(), totals.begin() + parts, Rule::kStart, Rule::combine);
  }

  template <typename Rule, typename T>
  typename Rule::Total reduce_part(const T* x, int64_t begin, int64_t end) const {
    constexpr int64_t kLanes = 8;
    std::array<typename Rule::Total, kLanes> lanes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    lanes.fill(Rule::kStart);
    const int64_t stride = walk_.reduced.stride[walk_.reduced.axes - 1].first;
    for_each_run(walk_.reduced, begin, end, [&](int64_t /*step*/, Offsets at, int64_t count) {
      const T* values = x + at.first;
      for (; stride == 1 && count >= kLanes; count -= kLanes) {
        for (auto& lane : lanes) lane = Rule::combine(lane, *values++);
      }
      for (int64_t i = 0; i < count; ++i) lanes[0] = Rule::combine(lanes[0], values[i * stride]);
    });
    return std::accumulate(lanes.begin(), lanes.end(), Rule::kStart, Rule::combine);
  }

  /// Reduces `width` outputs whose values are adjacent in memory. With few outputs, threads split the rows.
  template <typename Rule, typename T>
  void reduce_columns(const T* x, int64_t width, typename Rule::Result* out) const {
    constexpr int64_t kMostBands = 8;
    using Totals = std::array<typename Rule::Total, kColumns>;
    std::array<Totals, kMostBands> totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const int64_t bands = walk_.kept.steps() > kColumns
                              ? 1
                              : std::clamp<int64_t>(count_ * width / kElementsPerTask, 1, kMostBands);
    parallel_for(bands, 1, [&](int64_t begin, int64_t end) {
      for (int64_t band = begin; band < end; ++band) {
        reduce_band<Rule>(x, width, count_ * band / bands, count_ * (band + 1) / bands,
                          totals[static_cast<std::size_t>(band)].data());
      }
    });
    for (std::size_t i = 0; std::cmp_less(i, width); ++i) {
      auto total = totals[0][i];
      for (std::size_t band = 1; std::cmp_less(band, bands); ++band)
        total = Rule::combine(total, totals[band][i]);
      out[i] = finish<Rule>(total);
    }
  }

  template <typename Rule, typename T>
  void reduce_band(const T* x, int64_t width, int64_t begin, int64_t end,
                   typename Rule::Total* totals) const {
    std::fill_n(totals, width, Rule::kStart);
    const int64_t stride = walk_.reduced.stride[walk_.reduced.axes - 1].first;
    for_each_run(walk_.reduced, begin, end, [&](int64_t /*step*/, Offsets at, int64_t count) {
      const T* row = x + at.first;
      for (; count >= 4; count -= 4, row += 4 * stride) {
        for (int64_t i = 0; i < width; ++i) {
          const auto first = Rule::combine(row[i], row[stride + i]);
          const auto second = Rule::combine(row[(2 * stride) + i], row[(3 * stride) + i]);
          totals[i] = Rule::combine(totals[i], Rule::combine(first, second));
        }
      }
      for (; count > 0; --count, row += stride) {
        for (int64_t i = 0; i < width; ++i) totals[i] = Rule::combine(totals[i], row[i]);
      }
    });
  }

  template <typename Rule>
  [[nodiscard]] typename Rule::Result finish(typename Rule::Total total) const {
    if constexpr (std::is_same_v<typename Rule::Total, double>) total /= divisor_;
    return static_cast<typename Rule::Result>(total);
  }

  ReductionWalk walk_;
  int64_t count_;
  Reduction reduction_;
  DType dtype_;
  double divisor_;
};

class ArgmaxKernel final : public Kernel {
 public:
  ArgmaxKernel(const Argmax& op, const KernelRequest& request)
      : walk_(reduction_walk(request.inputs[0].shape, slots(op.axis), request.view(0))),
        dtype_(request.inputs[0].dtype) {
    needs_.strided_inputs = slots(0);
  }

  void run(const KernelCall& call) const override {
    const int64_t count = walk_.reduced.size[0];
    parallel_for(walk_.kept.steps(), grain_for(count), [&](int64_t begin, int64_t end) {
      with_number_type(dtype_, [&]<typename T>(T /*zero*/) {
        for (int64_t i = begin; i < end; ++i) {
          call.output<int64_t>(0)[i] =
              first_maximum(call.input<T>(0) + walk_.kept.at(i).first, count, walk_.reduced.stride[0].first);
        }
      });
    });
  }

 private:
  ReductionWalk walk_;
  DType dtype_;
};

const bool registered = register_kernel<Reduce, ReduceKernel>(Device::Kind::cpu) &&
                        register_kernel<Argmax, ArgmaxKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
