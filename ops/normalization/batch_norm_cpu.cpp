// These kernels compute batch norm on any layout. Sums are partitioned by the shape and the number of
// workers, and are added in order, so results are bitwise reproducible for a given thread count.
#include <sluice/engine.h>

#include <array>
#include <atomic>
#include <cmath>
#include <numeric>

#include "ops/cpu/runs.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/rounding.h"
#include "ops/normalization/batch_norm.h"
#include "ops/normalization/loops_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Cuts an array into strips, and keeps their patterns and partial sums in the workspace.
///
/// The array is seen as a table. A row is one period of each of an image's planes, and a column is one vector
/// of such a row. A task takes one part of the rows, and one band of the columns. Each part has sums of its
/// own for all channels, so an array with few rows is cut into bands instead.
class ChannelKernel : public Kernel {
 protected:
  struct Totals {
    double first = 0;
    double second = 0;
  };

  ChannelKernel(const TensorType& x, bool relu)
      : loops_(norm_loops(x.dtype, relu)), dtype_(x.dtype), geometry_(channel_geometry(x)) {
    if (geometry_.pixels == 1) {  // A matrix is treated as one channels-last image.
      geometry_ = {
          .batch = 1, .channels = geometry_.channels, .pixels = geometry_.batch, .block = geometry_.channels};
    }
    groups_ = geometry_.channels / geometry_.block;
    period_ = std::lcm(geometry_.block, loops_.lanes);
    plane_ = geometry_.pixels * geometry_.block;
    rows_in_image_ = std::max<int64_t>(divide_up(plane_, period_), 1);
    rows_ = geometry_.batch * rows_in_image_;
    columns_ = groups_ * period_ / loops_.lanes;
    split(x.shape.size());
    patterns_ = Scratch::floats(needs_.workspace, groups_ * kPatternRows * period_);
    sums_ = Scratch::floats(needs_.workspace, parts_ * groups_ * 2 * period_);
    needs_.output_layouts = {x.layout};
  }

  /// Requests these inputs in x's layout.
  void take_as_x(std::initializer_list<std::size_t> inputs) {
    needs_.input_layouts.resize(std::max(inputs) + 1);
    for (const std::size_t input : inputs) needs_.input_layouts[input] = output_layout(0);
  }

  [[nodiscard]] int64_t channels() const { return geometry_.channels; }
  [[nodiscard]] double values_per_channel() const {
    return static_cast<double>(geometry_.batch * geometry_.pixels);
  }
  [[nodiscard]] int64_t first_of(int64_t channel) const {
    return (channel / geometry_.block * plane_) + (channel % geometry_.block);
  }

  void set(const KernelCall& call, PatternRow row, int64_t channel, float value) const {
    float* pattern =
        patterns_.in(call.workspace) + (((channel / geometry_.block * kPatternRows) + row) * period_);
    for (int64_t i = channel % geometry_.block; i < period_; i += geometry_.block) pattern[i] = value;
  }

  template <typename Visit>
  void for_each_channel(Visit visit) const {
    for_each_line(0, [&](int64_t first, int64_t count) {
      for (int64_t channel = first; channel < first + count; ++channel) visit(channel);
    });
  }

  /// Calls `visit(channel, the totals of its sums)` for every channel.
  template <typename Visit>
  void for_each_total(const KernelCall& call, Visit visit) const {
    for_each_line(2 * parts_ * period_ / geometry_.block, [&](int64_t first, int64_t count) {
      const std::array<Totals, kLine> totals = add_parts(call, first, count);
      for (int64_t i = 0; i < count; ++i) visit(first + i, totals[i]);
    });
  }

  /// Calls `visit(strip, its offset, its partial sums)` for every strip. The sums start as zeros.
  template <typename Visit>
  void sum_strips(const KernelCall& call, Visit visit) const {
    for_each_task([&](IndexRange rows, IndexRange band, int64_t part) {
      float* sums = sums_.in(call.workspace) + (part * groups_ * 2 * period_);
      for_each_group(band, [&](int64_t group, int64_t start, int64_t width) {
        for (const int64_t row : {0, 1})
          std::fill_n(sums + (((2 * group) + row) * period_) + start, width, 0.0F);
      });
      walk(call, rows, band, [&](const Strip& strip, int64_t at, int64_t group, int64_t start) {
        visit(strip, at, sums + (group * 2 * period_) + start);
      });
    });
  }

  /// Calls `visit(strip, its offset)` for every strip.
  template <typename Visit>
  void for_each_strip(const KernelCall& call, Visit visit) const {
    for_each_task([&](IndexRange rows, IndexRange band, int64_t /*part*/) {
      walk(call, rows, band,
           [&](const Strip& strip, int64_t at, int64_t /*group*/, int64_t /*start*/) { visit(strip, at); });
    });
  }

  /// Sets the pattern of channel `c` from the moments and from gamma and beta, which are inputs 1 and 2.
  void set_normalization(const KernelCall& call, const float* moments, int64_t c) const {
    set(call, kCentre, c, moments[c]);
    set(call, kScale, c, call.input(1)[c] * moments[channels() + c]);
    set(call, kShift, c, call.input(2)[c]);
  }

  /// Returns the address of element `at` of an array that has x's type.
  [[nodiscard]] void* element(const void* array, int64_t at) const {
    return static_cast<std::byte*>(const_cast<void*>(array)) + (at * static_cast<int64_t>(size_of(dtype_)));
  }

  /// Normalises input 0 into output 0. If the call has an input with index `addend`, it is the addend.
  void normalize(const KernelCall& call, std::size_t addend = SIZE_MAX) const {
    for_each_strip(call, [&](const Strip& strip, int64_t at) {
      loops_.normalize(strip, element(call.inputs[0], at),
                       addend < call.inputs.size() ? element(call.inputs[addend], at) : nullptr,
                       element(call.outputs[0], at));
    });
  }

  NormLoops loops_;
  DType dtype_;

 private:
  struct IndexRange {
    int64_t begin;
    int64_t end;
  };

  /// One float for each of this many channels fills a cache line.
  static constexpr int64_t kLine = 16;

  void split(int64_t size) {
    // Several tasks per worker balance the load and keep the float32 sums short, but each task adds to the
    // partial sums that must move between cores.
    constexpr int64_t kMostTasks = 64;
    constexpr int64_t kElementsForMoreTasks = 65536;
    constexpr int64_t kFewestRows = 32;
    const int64_t workers = default_engine().threads();
    const int64_t each =
        std::clamp<int64_t>(size / (workers * kElementsForMoreTasks), 1, divide_up(kMostTasks, workers));
    const int64_t tasks = std::clamp<int64_t>(2 * size / kElementsPerTask, 1, workers * each);
    const int64_t most_parts = std::max<int64_t>(rows_ / kFewestRows, 1);
    bands_ = 1;
    while (bands_ < columns_ && (tasks % bands_ != 0 || tasks / bands_ > most_parts)) ++bands_;
    parts_ = std::clamp<int64_t>(tasks / bands_, 1, most_parts);
  }

  /// Calls `body(rows, columns, part)` for each task, in parallel.
  template <typename Body>
  void for_each_task(Body body) const {
    parallel_for(parts_ * bands_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task / bands_;
        const int64_t band = task % bands_;
        body(IndexRange{rows_ * part / parts_, rows_ * (part + 1) / parts_},
             IndexRange{columns_ * band / bands_, columns_ * (band + 1) / bands_}, part);
      }
    });
  }

  /// Calls `visit(group, start, width)` with the floats of each group's period that lie in the band.
  template <typename Visit>
  void for_each_group(IndexRange band, Visit visit) const {
    int64_t group = band.begin * loops_.lanes / period_;
    int64_t start = band.begin * loops_.lanes % period_;
    for (int64_t left = (band.end - band.begin) * loops_.lanes; left > 0; ++group, start = 0) {
      const int64_t width = std::min(left, period_ - start);
      visit(group, start, width);
      left -= width;
    }
  }

  /// Calls `visit(strip, its offset, its group, its start in the period)`, in the order of memory.
  template <typename Visit>
  void walk(const KernelCall& call, IndexRange rows, IndexRange band, Visit visit) const {
    constexpr int64_t kFloatsInCache = 4096;
    const int64_t widest = std::min((band.end - band.begin) * loops_.lanes, period_);
    const int64_t longest = std::max<int64_t>(kFloatsInCache / widest, 1) * period_;
    for (int64_t image = rows.begin / rows_in_image_; image * rows_in_image_ < rows.end; ++image) {
      const int64_t begin = std::max<int64_t>(rows.begin - (image * rows_in_image_), 0) * period_;
      const int64_t end = std::min((rows.end - (image * rows_in_image_)) * period_, plane_);
      for_each_group(band, [&](int64_t group, int64_t start, int64_t width) {
        const float* pattern = patterns_.in(call.workspace) + (group * kPatternRows * period_) + start;
        for (int64_t at = begin + start; at < end; at += longest) {
          const Strip strip{.length = std::min(longest - start, end - at),
                            .period = period_,
                            .width = width,
                            .pattern = pattern};
          visit(strip, (((image * groups_) + group) * plane_) + at, group, start);
        }
      });
    }
  }

  /// Calls `body(first, count)` for each run of `kLine` channels. The body reads `floats` floats per channel.
  template <typename Body>
  void for_each_line(int64_t floats, Body body) const {
    constexpr int64_t kCostOfChannel = 64;
    parallel_for(divide_up(channels(), kLine), grain_for(kLine * (kCostOfChannel + (4 * floats))),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t first = begin * kLine; first < std::min(end * kLine, channels());
                        first += kLine)
                     body(first, std::min(kLine, channels() - first));
                 });
  }

  [[nodiscard]] std::array<Totals, kLine> add_parts(const KernelCall& call, int64_t first,
                                                    int64_t count) const {
    std::array<Totals, kLine> totals{};
    const int64_t block = geometry_.block;
    for (int64_t done = 0; done < count;) {  // Each pass takes a run of channels in one group.
      const int64_t lane = (first + done) % block;
      const int64_t run = std::min(count - done, block - lane);
      const float* sums = sums_.in(call.workspace) + ((first + done) / block * 2 * period_);
      for (int64_t part = 0; part < parts_; ++part, sums += groups_ * 2 * period_) {
        for (int64_t at = lane; at < period_; at += block) {
          for (int64_t i = 0; i < run; ++i) {
            totals[done + i].first += sums[at + i];
            totals[done + i].second += sums[period_ + at + i];
          }
        }
      }
      done += run;
    }
    return totals;
  }

  ChannelGeometry geometry_;
  int64_t groups_;
  int64_t period_;
  int64_t plane_;
  int64_t rows_in_image_;
  int64_t rows_;
  int64_t columns_;
  int64_t parts_ = 1;
  int64_t bands_ = 1;
  Scratch patterns_;
  Scratch sums_;
};

class TrainKernel final : public ChannelKernel {
 public:
  TrainKernel(const BatchNormTrain& op, const KernelRequest& request)
      : ChannelKernel(request.inputs[0], op.epilogue.relu), momentum_(op.momentum), epsilon_(op.epsilon) {
    take_as_x({0, 5});
  }

  void run(const KernelCall& call) const override {
    // Summing deviations from one of the channel's own values avoids catastrophic cancellation in the
    // variance, unless that value is an outlier. In that case a second pass starts from the mean.
    float* means = call.output(1);
    for_each_channel([&](int64_t c) {
      means[c] = Elements{call.inputs[0], dtype_}.get<float>(first_of(c));
      set(call, kCentre, c, means[c]);
    });
    if (!measure(call)) measure(call);
    for_each_channel([&](int64_t c) {
      // `measure` has left the variance in the slot of the inverse standard deviation.
      const double variance = call.output(1)[channels() + c];
      const double count = values_per_channel();
      call.output(1)[channels() + c] = static_cast<float>(1 / std::sqrt(variance + epsilon_));
      call.output(2)[c] = blend(call.input(3)[c], means[c]);
      call.output(3)[c] = blend(call.input(4)[c], variance * count / (count - 1));
      set_normalization(call, call.output(1), c);
    });
    normalize(call, 5);
  }

 private:
  /// Moves each centre to its channel's mean, and stores the variance beside it. Returns whether every centre
  /// was already within eight standard deviations of the mean.
  bool measure(const KernelCall& call) const {
    sum_strips(call, [&](const Strip& strip, int64_t at, float* sums) {
      loops_.sum_moments(strip, element(call.inputs[0], at), sums);
    });
    std::atomic<bool> were_near{true};
    for_each_total(call, [&](int64_t c, Totals sums) {
      const double distance = sums.first / values_per_channel();
      const double variance = std::max((sums.second / values_per_channel()) - (distance * distance), 0.0);
      if (distance * distance > 64 * variance) were_near.store(false, std::memory_order_relaxed);
      float* moments = call.output(1);
      moments[c] = static_cast<float>(moments[c] + distance);
      moments[channels() + c] = static_cast<float>(variance);
      set(call, kCentre, c, moments[c]);
    });
    return were_near.load(std::memory_order_relaxed);
  }

  [[nodiscard]] float blend(double running, double batch) const {
    const auto blended = static_cast<float>((momentum_ * running) + ((1 - momentum_) * batch));
    return std::isfinite(blended) ? blended : static_cast<float>(running);
  }

  double momentum_;
  double epsilon_;
};

class RematKernel final : public ChannelKernel {
 public:
  RematKernel(const BatchNormRemat& op, const KernelRequest& request)
      : ChannelKernel(request.inputs[0], op.epilogue.relu) {
    take_as_x({0, 4});
  }

  void run(const KernelCall& call) const override {
    for_each_channel([&](int64_t c) { set_normalization(call, call.input(3), c); });
    normalize(call, 4);
  }
};

class BackwardKernel final : public ChannelKernel {
 public:
  BackwardKernel(const BatchNormBackward& op, const KernelRequest& request)
      : ChannelKernel(request.inputs[1], op.mask == ReluMask::recomputed),
        masks_(op.mask == ReluMask::from_output) {
    take_as_x({0, 1, 5});
    if (!masks_) return;
    needs_.input_layouts[3] = output_layout(0);
    needs_.output_layouts = {output_layout(0), Layout::row_major, Layout::row_major, output_layout(0)};
  }

  void run(const KernelCall& call) const override {
    const void* dy = call.inputs[0];
    const void* x = call.inputs[1];
    const float* gamma = call.input(2);
    const float* inverse_deviation = call.input(4) + channels();
    for_each_channel([&](int64_t c) {
      set(call, kCentre, c, call.input(4)[c]);
      set(call, kScale, c, gamma[c] * inverse_deviation[c]);
      set(call, kShift, c, masks_ ? 0 : call.input(3)[c]);
    });
    sum_strips(call, [&](const Strip& strip, int64_t at, float* sums) {
      masks_ ? loops_.mask_gradients(strip, element(dy, at), element(x, at), element(call.inputs[3], at),
                                     element(call.outputs[3], at), sums)
             : loops_.sum_gradients(strip, element(dy, at), element(x, at), sums);
    });
    if (masks_) dy = call.output(3);

    for_each_total(call, [&](int64_t c, Totals sums) {
      const double dgamma = sums.second * inverse_deviation[c];
      const double share = -gamma[c] * inverse_deviation[c] / values_per_channel();
      call.output(1)[c] = static_cast<float>(dgamma);
      call.output(2)[c] = static_cast<float>(sums.first);
      set(call, kSlope, c, static_cast<float>(share * dgamma * inverse_deviation[c]));
      set(call, kOffset, c, static_cast<float>(share * sums.first));
    });
    const bool adds = call.inputs.size() > 5;
    for_each_strip(call, [&](const Strip& strip, int64_t at) {
      loops_.input_gradient(strip, element(dy, at), element(x, at),
                            adds ? element(call.inputs[5], at) : nullptr, element(call.outputs[0], at));
    });
  }

 private:
  bool masks_;
};

class AffineKernel final : public ChannelKernel {
 public:
  AffineKernel(const ChannelAffine& op, const KernelRequest& request)
      : ChannelKernel(request.inputs[0], op.epilogue.relu) {
    take_as_x({0});
  }

  void run(const KernelCall& call) const override {
    for_each_channel([&](int64_t c) {
      set(call, kCentre, c, 0);
      set(call, kScale, c, call.input(1)[c]);
      set(call, kShift, c, call.input(2)[c]);
    });
    normalize(call);
  }
};

const bool batch_norm_registered =
    register_kernel<BatchNormRemat, RematKernel>(Device::Kind::cpu, {Floats::all}) &&
    register_kernel<BatchNormTrain, TrainKernel>(Device::Kind::cpu, {Floats::all}) &&
    register_kernel<BatchNormBackward, BackwardKernel>(Device::Kind::cpu, {Floats::all}) &&
    register_kernel<ChannelAffine, AffineKernel>(Device::Kind::cpu, {Floats::all});

}  // namespace
}  // namespace sluice::detail
