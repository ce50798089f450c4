// This file runs Winograd convolution with pre-transformed filters. With many tiles, each thread takes one
// group of tiles at a time through all three stages. With few tiles, the threads share each stage, so that
// each thread reads only its part of the filters.
#include <sluice/engine.h>

#include <array>

#include "ops/convolution/packed.h"
#include "ops/convolution/winograd_loops_cpu.h"
#include "ops/convolution/winograd_split.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/matmul/gemm_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Describes one packed panel of 3x3 filters.
FilterMatrix panel_matrix(int64_t channels, int64_t columns) {
  return {.inputs = channels,
          .outputs = columns,
          .input_stride = columns,
          .output_stride = 1,
          .flipped = false,
          .tap_stride = channels * columns};
}

/// Transforms the `PackPanels` result for 3x3 filters into one set of panels for each Winograd point.
struct PackWinogradFilters final : Packing {
  explicit PackWinogradFilters(const Shape& weights)
      : Packing({.shape = {kWinogradPoints, weights[0], weights[1]}}), filters(weights) {}
  [[nodiscard]] std::string_view name() const override { return "pack_points"; }
  [[nodiscard]] bool depends_on_input_shape() const override { return true; }

  Shape filters;
};

class WinogradPackKernel final : public Kernel {
 public:
  WinogradPackKernel(const PackWinogradFilters& op, const KernelRequest& /*request*/)
      : filters_(op.filters[0]), channels_(op.filters[1]) {}

  void run(const KernelCall& call) const override {
    const GemmLoops& loops = gemm_loops();
    parallel_for(loops.panels(filters_) * channels_, 64, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task / channels_ * loops.panel_width;
        const int64_t columns = loops.columns(filters_, first);
        winograd_loops().from_filters(
            panel_matrix(channels_, columns), call.input(0) + (first * channels_ * 9), task % channels_,
            {.data = call.output(0) + (first * channels_), .stride = channels_ * filters_});
      }
    });
  }

 private:
  int64_t filters_;
  int64_t channels_;
};

class PackedWinogradKernel final : public Kernel {
 public:
  PackedWinogradKernel(const PackedConvolution& op, const KernelRequest& /*request*/)
      : op_(op),
        x_(tiled(op.convolution.shapes.x)),
        y_(tiled(op.convolution.shapes.y)),
        tiles_(count_tiles(op.convolution.shapes.x)) {
    // Small groups of tiles stay in the cache, but large filters must be fetched again for each group.
    const int64_t filters = x_.channels * y_.channels;
    const int64_t most = filters <= int64_t{64} * 64 ? 18 : filters <= int64_t{128} * 128 ? 30 : kMostTiles;
    const int64_t threads = default_engine().threads();
    shares_stages_ = threads > 1 && 2 * tiles_ < threads * most;
    const int64_t parts = shares_stages_ ? 1 : threads;
    groups_ = std::min(tiles_, round_up(divide_up(tiles_, shares_stages_ ? 4 * kMostTiles : most), parts));
    const int64_t group = divide_up(tiles_, groups_);
    chunks_ = divide_up(group, kMostTiles);
    constexpr int64_t kFewestRows = 12;
    while (shares_stages_ && load_balance(gemms(), threads) < 0.85 && group / (chunks_ + 1) >= kFewestRows)
      ++chunks_;
    stride_ = point_stride(group, std::max(x_.channels, y_.channels));
    lead_ = shares_stages_ ? kWinogradPoints : 1;
    points_ = Scratch::floats(needs_.workspace, parts * (kWinogradPoints + lead_) * stride_);
    needs_.input_layouts = {Layout::channels_last, Layout::row_major, Layout::channels_last,
                            Layout::channels_last};
    // The direct fallback reads the untransformed panels, which arrive as the last input.
    needs_.packing = {std::make_shared<PackPanels>(op.filters),
                      std::make_shared<PackWinogradFilters>(op.filters.shape)};
    needs_.output_layouts = {Layout::channels_last};
  }

  void run(const KernelCall& call) const override {
    parallel_for(groups_, shares_stages_ ? groups_ : 1, [&](int64_t begin, int64_t end) {
      const int64_t part = shares_stages_ ? 0 : thread_role().worker;
      float* points = points_.in(call.workspace) + (part * (kWinogradPoints + lead_) * stride_);
      for (int64_t group = begin; group < end; ++group) {
        const int64_t first = tiles_ * group / groups_;
        convolve(call, {.first = first, .count = (tiles_ * (group + 1) / groups_) - first}, points);
      }
    });
  }

 private:
  static constexpr int64_t kMostTiles = 66;
  static_assert(4 * kMostTiles <= kMostWinogradTiles);

  /// Returns the number of GEMMs in a group: one for each point, panel of filters and chunk of tiles.
  [[nodiscard]] int64_t gemms() const { return kWinogradPoints * loops_.panels(y_.channels) * chunks_; }

  /// Covers a group's pixels with calls of `body(channel slice, tile range, first channel of the slice,
  /// offset of that channel in a point's matrix)`.
  template <typename Body>
  void transform(const TiledImages& shape, TileRange tiles, const Body& body) const {
    if (!shares_stages_) return body(shape, tiles, 0, 0);
    constexpr int64_t kLine = 16;
    parallel_for(tiles.count * shape.channels / kLine, grain_for(2 * kWinogradPoints * kLine),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t at = begin * kLine; at < end * kLine;) {
                     const int64_t channel = at % shape.channels;
                     const int64_t count = std::min(shape.channels - channel, (end * kLine) - at);
                     body(shape.some_channels(count), TileRange{tiles.first + (at / shape.channels), 1},
                          channel, at);
                     at += count;
                   }
                 });
  }

  void convolve(const KernelCall& call, TileRange tiles, float* results) const {
    float* inputs = results + (lead_ * stride_);
    std::array<TileCheck, kMostWinogradTiles> storage;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const std::span checks = std::span(storage).first(tiles.count);
    transform(x_, tiles, [&](const TiledImages& shape, TileRange some, int64_t channel, int64_t at) {
      transforms_.from_interleaved_inputs(shape, call.input(0) + channel, some,
                                          {.data = inputs + at, .stride = stride_});
      if (channel == 0)
        transforms_.check_interleaved(x_, call.input(0), some, &checks[some.first - tiles.first]);
    });
    parallel_for(gemms(), shares_stages_ ? 1 : gemms(), [&](int64_t begin, int64_t end) {
      for (int64_t gemm = begin; gemm < end; ++gemm)
        multiply(gemm, tiles.count, inputs, call.input(1), results);
    });
    if (check_gemm_results({.data = results, .stride = stride_}, y_.channels, checks))
      convolve_directly(call, tiles, checks.data(), results);
    transform(y_, tiles, [&](const TiledImages& shape, TileRange some, int64_t channel, int64_t at) {
      transforms_.to_interleaved_results(
          shape, {.data = results + at, .stride = stride_}, some, &checks[some.first - tiles.first],
          op_.convolution.epilogue.bind(call, channel, channel), call.output(0) + channel);
    });
  }

  void convolve_directly(const KernelCall& call, TileRange tiles, const TileCheck* checks,
                         float* results) const {
    const int64_t panels = loops_.panels(y_.channels);
    parallel_for(panels, shares_stages_ ? 1 : panels, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * loops_.panel_width; first < end * loops_.panel_width;
           first += loops_.panel_width) {
        transforms_.convolve_interleaved_directly(
            x_, call.input(0), tiles, checks, panel_matrix(x_.channels, loops_.columns(y_.channels, first)),
            call.input(call.inputs.size() - 1) + (first * x_.channels * 9),
            {.data = results + first, .stride = stride_}, y_.channels);
      }
    });
  }

  void multiply(int64_t gemm, int64_t tiles, const float* inputs, const float* filters,
                float* results) const {
    static constexpr int64_t kOneRun = 0;
    const int64_t panels = loops_.panels(y_.channels);
    const int64_t point = gemm / chunks_ / panels;
    const int64_t column = gemm / chunks_ % panels * loops_.panel_width;
    const int64_t top = tiles * (gemm % chunks_) / chunks_;
    const int64_t count = (tiles * ((gemm % chunks_) + 1) / chunks_) - top;
    std::array<const float*, kMostTiles> rows;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t row = 0; row < count; ++row)
      rows.at(row) = inputs + (point * stride_) + ((top + row) * x_.channels);
    const int64_t first = (point * y_.channels) + column;
    const int64_t columns = loops_.columns(y_.channels, column);
    loops_.packed({.rows = {rows.data(), static_cast<std::size_t>(count)},
                   .runs = {&kOneRun, 1},
                   .run_length = x_.channels,
                   .panel = filters + (first * x_.channels),
                   .columns = columns,
                   .result = results + (point * stride_) + (top * y_.channels) + column,
                   .result_stride = y_.channels,
                   .epilogue = {},
                   .coming = filters + ((first + columns) % (kWinogradPoints * y_.channels) * x_.channels)});
  }

  const GemmLoops& loops_ = gemm_loops();
  const WinogradLoops& transforms_ = winograd_loops();
  PackedConvolution op_;
  TiledImages x_;
  TiledImages y_;
  int64_t tiles_;
  /// If set, the threads cooperate on each stage. Otherwise each worker has its own slice of the workspace.
  bool shares_stages_;
  int64_t groups_;
  int64_t chunks_;
  int64_t stride_;
  /// The GEMM inputs are stored this many points ahead of the GEMM outputs. A thread that works alone takes
  /// the points in order, and writes each output over the input of the previous point.
  int64_t lead_;
  Scratch points_;
};

bool takes_packed_winograd(const Op& call, const KernelRequest& /*request*/) {
  // Transformed filters are four times the size of the originals. With fewer pixels than this, fetching them
  // takes longer than the multiplications that they save.
  constexpr int64_t kFewestPixels = 96;
  const auto& op = static_cast<const PackedConvolution&>(call);
  const Shape& x = op.convolution.shapes.x;
  return !op.needs_onednn() && fits_winograd(op.convolution) && x[0] * x[2] * x[3] >= kFewestPixels;
}

const bool packed_winograd_registered =
    register_kernel<PackWinogradFilters, WinogradPackKernel>(Device::Kind::cpu) &&
    register_kernel<PackedConvolution, PackedWinogradKernel>(
        Device::Kind::cpu, {.accepts = takes_packed_winograd, .algorithm = "Winograd"});

}  // namespace
}  // namespace sluice::detail
