// This file runs a convolution as an implicit GEMM with one row per output pixel, read in place from the
// image. The packed panels do not depend on the image or batch size, so one copy serves every plan.
#include <sluice/engine.h>

#include <array>

#include "ops/convolution/packed.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/rounding.h"
#include "ops/matmul/gemm_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class GemmPackKernel final : public Kernel {
 public:
  GemmPackKernel(const PackPanels& op, const KernelRequest& /*request*/) : filters_(op.filters) {}

  void run(const KernelCall& call) const override {
    parallel_for(loops_.panels(filters_.count()), 1, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) pack(call, panel * loops_.panel_width);
    });
  }

 private:
  void pack(const KernelCall& call, int64_t first) const {
    const int64_t channels = filters_.shape[1];
    const int64_t taps = filters_.depth() / channels;
    const int64_t columns = loops_.columns(filters_.count(), first);
    float* to = call.output(0) + (first * filters_.depth());
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t column = 0; column < columns; ++column)
          *to++ = call.input(0)[filters_.offset(first + column, (channel * taps) + tap)];
        to = std::fill_n(to, loops_.padded(columns) - columns, 0.0F);
      }
    }
  }

  const GemmLoops& loops_ = gemm_loops();
  Filters filters_;
};

class PackedGemmKernel final : public Kernel {
 public:
  PackedGemmKernel(const PackedConvolution& op, const KernelRequest& /*request*/)
      : op_(op),
        x_(op.convolution.shapes.x),
        y_(op.convolution.shapes.y),
        options_(op.convolution.options),
        height_(x_[2] + (2 * int64_t{options_.padding.height})),
        width_(x_[3] + (2 * int64_t{options_.padding.width})),
        rows_(y_[0] * y_[2] * y_[3]),
        panels_(loops_.panels(y_[1])) {
    const Shape& weight = op.convolution.shapes.weight;
    // Without dilation, a row of the window is one contiguous run of floats.
    const int64_t taps_per_run = options_.dilation.width == 1 ? weight[3] : 1;
    run_length_ = taps_per_run * x_[1];
    for (int64_t i = 0; i < weight[2]; ++i) {
      for (int64_t j = 0; j < weight[3]; j += taps_per_run)
        runs_.push_back(((i * options_.dilation.height * width_) + (j * options_.dilation.width)) * x_[1]);
    }
    depth_ = weight.size() / weight[0];
    chunks_ = count_chunks();
    if (options_.padding != 0) padded_ = Scratch::floats(needs_.workspace, x_[0] * height_ * width_ * x_[1]);
    needs_.input_layouts = {Layout::channels_last, Layout::row_major, Layout::channels_last,
                            Layout::channels_last};
    needs_.packing = {std::make_shared<PackPanels>(op.filters)};
    needs_.output_layouts = {Layout::channels_last};
  }

  void run(const KernelCall& call) const override {
    const float* x = options_.padding == 0 ? call.input(0) : pad(call);
    constexpr int64_t kMultipliesPerTask = 1 << 18;
    const int64_t grain = kMultipliesPerTask / (rows_ / chunks_ * depth_ * loops_.panel_width);
    parallel_for(chunks_ * panels_, std::max<int64_t>(grain, 1), [&](int64_t begin, int64_t end) {
      std::array<const float*, kMostRows> starts;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      for (int64_t task = begin; task < end; ++task) {
        const int64_t chunk = task / panels_;
        const int64_t first = rows_ * chunk / chunks_;
        const std::span rows(starts.data(),
                             static_cast<std::size_t>((rows_ * (chunk + 1) / chunks_) - first));
        if (task == begin || task % panels_ == 0) find_rows(x, first, rows);
        multiply(call, rows, first, task % panels_);
      }
    });
  }

 private:
  static constexpr int64_t kMostRows = 240;

  /// Splits the rows so that a chunk stays in L2 across all panels and the threads get equal shares.
  [[nodiscard]] int64_t count_chunks() const {
    constexpr int64_t kCachedFloats = 96 << 10;
    constexpr int64_t kFewestRows = 24;
    const int64_t most = std::clamp(kCachedFloats / run_length_, 4 * kFewestRows, kMostRows);
    const int64_t threads = default_engine().threads();
    int64_t chunks = divide_up(rows_, most);
    const auto is_uneven = [&] { return chunks * panels_ < 8 * threads && chunks * panels_ % threads != 0; };
    while (is_uneven() && rows_ / (chunks + 1) >= kFewestRows) ++chunks;
    // Smaller chunks are slower, but they cost less than idle workers.
    while (load_balance(chunks * panels_, threads) < 0.75 && rows_ / (chunks + 1) >= kFewestRows / 2)
      ++chunks;
    return chunks;
  }

  [[nodiscard]] const float* pad(const KernelCall& call) const {
    float* padded = padded_.in(call.workspace);
    const int64_t line = x_[3] * x_[1];
    const int64_t margin = options_.padding.width * x_[1];
    parallel_for(x_[0] * height_, grain_for(line), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* to = std::fill_n(padded + (row * width_ * x_[1]), margin, 0.0F);
        const int64_t i = (row % height_) - options_.padding.height;
        to = i < 0 || i >= x_[2]
                 ? std::fill_n(to, line, 0.0F)
                 : std::copy_n(call.input(0) + (((row / height_ * x_[2]) + i) * line), line, to);
        std::fill_n(to, margin, 0.0F);
      }
    });
    return padded;
  }

  void find_rows(const float* x, int64_t first, std::span<const float*> rows) const {
    const int64_t channels = x_[1];
    const int64_t height = y_[2];
    const int64_t width = y_[3];
    int64_t image = first / (height * width);
    int64_t i = first / width % height;
    int64_t j = first % width;
    for (const float*& row : rows) {
      row =
          x + (((((image * height_) + (i * options_.stride.height)) * width_) + (j * options_.stride.width)) *
               channels);
      if (++j < width) continue;
      j = 0;
      if (++i < height) continue;
      i = 0;
      ++image;
    }
  }

  void multiply(const KernelCall& call, std::span<const float* const> rows, int64_t first,
                int64_t panel) const {
    const int64_t column = panel * loops_.panel_width;
    const int64_t at = (first * y_[1]) + column;
    loops_.packed({.rows = rows,
                   .runs = runs_,
                   .run_length = run_length_,
                   .panel = call.input(1) + (column * depth_),
                   .columns = loops_.columns(y_[1], column),
                   .result = call.output(0) + at,
                   .result_stride = y_[1],
                   .epilogue = op_.convolution.epilogue.bind(call, at, column),
                   .coming = call.input(1) + ((panel + 1) % panels_ * loops_.panel_width * depth_)});
  }

  const GemmLoops& loops_ = gemm_loops();
  PackedConvolution op_;
  Shape x_;
  Shape y_;
  Conv2dOptions options_;
  /// The height and the width include the padding.
  int64_t height_;
  int64_t width_;
  int64_t rows_;
  int64_t panels_;
  int64_t chunks_;
  int64_t depth_;
  int64_t run_length_;
  std::vector<int64_t> runs_;
  Scratch padded_;
};

const bool packed_gemm_registered =
    register_kernel<PackPanels, GemmPackKernel>(Device::Kind::cpu) &&
    register_kernel<PackedConvolution, PackedGemmKernel>(Device::Kind::cpu, {.algorithm = "GEMM"});

}  // namespace

PackPanels::PackPanels(const Filters& weights)
    : Packing({.shape = {gemm_loops().padded(weights.count()), weights.depth()}}), filters(weights) {}

}  // namespace sluice::detail
