// Each thread takes a few tiles at a time through the input transform, the GEMMs and the output transform, so
// that the transformed data, which is over twice the size of the images, never leaves its cache.

#include <sluice/engine.h>

#include <array>

#include "ops/convolution/convolution.h"
#include "ops/convolution/winograd_loops_cpu.h"
#include "ops/convolution/winograd_split.h"
#include "ops/core/eager.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/rounding.h"
#include "ops/matmul/gemm_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Prefetches the pixels of the upcoming tiles, a little before each point's GEMM. The hardware prefetcher
/// cannot predict the access pattern, and the CPU would otherwise stall on memory for a third of the time.
class Prefetcher {
 public:
  Prefetcher(const TiledImages& shape, int64_t lanes, int64_t batch_size, const float* images,
             TileRange current)
      : images_(images),
        plane_(shape.height * shape.width * lanes),
        planes_size_(plane_ / lanes * shape.channels),
        image_size_(plane_ / lanes * shape.stored_channels),
        end_(images == nullptr ? 0 : batch_size * image_size_) {
    // Tiles read one pixel row below their own, and a whole row of tiles shares the same cache lines.
    const int64_t tiles_per_image = shape.tile_rows() * shape.tile_columns();
    const int64_t ahead = current.first + current.count + (2 * shape.tile_columns());
    image_ = ahead / tiles_per_image * image_size_;
    at_ = ahead % tiles_per_image * plane_ / tiles_per_image / kLine * kLine;
    lines_ = (current.count * plane_ / (tiles_per_image * kLine)) + 2;
  }

  void step() {
    for (owed_ += lines_; owed_ > 0 && image_ < end_; owed_ -= kWinogradPoints) {
      for (int64_t block = 0; block < planes_size_; block += plane_)
        __builtin_prefetch(images_ + image_ + block + at_, 0, 2);
      at_ += kLine;
      if (at_ < plane_) continue;
      at_ = 0;
      image_ += image_size_;
    }
  }

 private:
  // All sizes are in floats.
  static constexpr int64_t kLine = 16;

  const float* images_;
  int64_t plane_;
  int64_t planes_size_;
  int64_t image_size_;
  int64_t end_;
  int64_t image_;
  int64_t at_;
  /// `lines_` counts the cache lines per plane that all steps prefetch, and `owed_` tracks the backlog.
  int64_t lines_;
  int64_t owed_ = 0;
};

using TileChecks = std::array<TileCheck, kMostWinogradTiles>;

class WinogradKernel : public Kernel {
 protected:
  WinogradKernel(const Shape& first, const Shape& second)
      : first_(tiled(first)), second_(tiled(second)), images_(first[0]), tiles_(count_tiles(first)) {}

  [[nodiscard]] WinogradSizes sizes() const { return {tiles_, first_.channels, second_.channels}; }
  [[nodiscard]] Layout layout() const { return loops_.lanes == 8 ? Layout::blocked8 : Layout::blocked16; }
  /// Returns the offset in the first image of a channel that starts a block.
  [[nodiscard]] int64_t offset_of(int64_t channel) const { return channel * first_.height * first_.width; }

  [[nodiscard]] Prefetcher after(TileRange tiles, const TiledImages& shape, const float* images) const {
    return {shape, loops_.lanes, images_, images, tiles};
  }

  /// Plans a loop of `count` tasks, each of which needs `floats` floats of scratch memory.
  void plan_tasks(int64_t count, int64_t floats) {
    tasks_ = count;
    scratch_floats_ = floats;
    // A cheap kernel may run on its caller's thread, whose stack could be small.
    const auto image_bytes = static_cast<std::size_t>(images_ * offset_of(first_.channels)) * sizeof(float);
    uses_stack_ = floats <= kMostStackFloats && !is_cheap(needs_.workspace + image_bytes);
    if (!uses_stack_) scratch_ = Scratch::floats(needs_.workspace, std::min(count, workers_) * floats);
  }

  /// Calls `body(task, scratch)` for each task.
  template <typename Body>
  void for_each_task(const KernelCall& call, const Body& body) const {
    parallel_for(tasks_, 1, [&](int64_t begin, int64_t end) {
      const auto run = [&](float* scratch) {
        for (int64_t task = begin; task < end; ++task) body(task, scratch);
      };
      if (uses_stack_)
        return with_stack_scratch(scratch_floats_ * int64_t{sizeof(float)},
                                  [&](std::byte* own) { run(reinterpret_cast<float*>(own)); });
      run(scratch_.in(call.workspace) +
          ((tasks_ <= workers_ ? begin : thread_role().worker) * scratch_floats_));
    });
  }

  const WinogradLoops& loops_ = winograd_loops();
  const GemmLoops& gemm_ = gemm_loops();
  const int64_t workers_ = default_engine().threads();
  TiledImages first_;
  TiledImages second_;

 private:
  int64_t images_;
  int64_t tiles_;
  int64_t tasks_ = 0;
  int64_t scratch_floats_ = 0;
  bool uses_stack_ = false;
  Scratch scratch_;
};

/// Runs the forward or the backward-data pass, from the `first_` images to the `second_`. Backward-data is
/// the same convolution with the filters flipped and their input and output channels swapped.
class ImageKernel final : public WinogradKernel {
 public:
  ImageKernel(const Convolution& op, bool backward)
      : WinogradKernel(backward ? op.shapes.y : op.shapes.x, backward ? op.shapes.x : op.shapes.y),
        op_(op),
        split_(split_images(sizes(), workers_)),
        filters_{.inputs = first_.channels,
                 .outputs = split_.outputs,
                 .input_stride = backward ? 9 * op.shapes.weight[1] : 9,
                 .output_stride = backward ? 9 : 9 * op.shapes.weight[1],
                 .flipped = backward},
        stride_(point_stride(split_.largest_batch(), std::max(filters_.inputs, filters_.outputs))),
        filter_stride_(point_stride(filters_.inputs, filters_.outputs)),
        filter_points_(
            Scratch::floats(needs_.workspace, split_.blocks() * kWinogradPoints * filter_stride_)) {
    plan_tasks(split_.tasks(), (kWinogradPoints + 1) * stride_);
    needs_.input_layouts = {layout(), Layout::row_major, layout(), layout()};
    needs_.output_layouts = {layout()};
  }

  void run(const KernelCall& call) const override {
    const int64_t grain = grain_for(kWinogradPoints * filters_.outputs);
    parallel_for(split_.blocks() * filters_.inputs, grain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t block = row / filters_.inputs;
        loops_.from_filters(filters_, filters_of(call, block), row % filters_.inputs,
                            filter_points(call, block));
      }
    });
    for_each_task(call, [&](int64_t task, float* points) {
      convolve(call, split_.tiles_of(task), split_.block_of(task), points);
    });
  }

 private:
  [[nodiscard]] const float* filters_of(const KernelCall& call, int64_t block) const {
    return call.input(1) + (block * filters_.outputs * filters_.output_stride);
  }

  [[nodiscard]] PointMatrices filter_points(const KernelCall& call, int64_t block) const {
    return {.data = filter_points_.in(call.workspace) + (block * kWinogradPoints * filter_stride_),
            .stride = filter_stride_};
  }

  /// Each point's GEMM output overwrites the input of the previous point, which halves the scratch memory.
  void convolve(const KernelCall& call, TileRange tiles, int64_t block, float* points) const {
    const int64_t channel = block * split_.outputs;
    const TiledImages results = second_.some_channels(split_.outputs);
    float* result = call.output(0) + offset_of(channel);
    const BoundEpilogue epilogue = op_.epilogue.bind(call, offset_of(channel), channel);
    const PointMatrices filters = filter_points(call, block);
    const StridedGemm gemm{.rows = round_up(tiles.count, 4),
                           .columns = results.channels,
                           .depth = first_.channels,
                           .a_row_stride = first_.channels,
                           .a_depth_stride = 1,
                           .accumulates = false};
    TileChecks storage;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const std::span checks = std::span(storage).first(tiles.count);
    loops_.from_inputs(first_, call.input(0), tiles, {.data = points + stride_, .stride = stride_},
                       checks.data());
    std::array coming = {after(tiles, first_, call.input(0)), after(tiles, results, result),
                         after(tiles, results, epilogue.addend == result ? nullptr : epilogue.addend)};
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      for (Prefetcher& pixels : coming) pixels.step();
      float* inputs = points + ((point + 1) * stride_);
      std::fill(inputs + (tiles.count * first_.channels), inputs + (gemm.rows * first_.channels), 0.0F);
      gemm_.strided(gemm, inputs, filters.data + (point * filters.stride), inputs - stride_);
    }
    const PointMatrices products{.data = points, .stride = stride_};
    if (check_gemm_results(products, results.channels, checks)) {
      loops_.convolve_directly(first_, call.input(0), tiles, checks.data(), filters_, filters_of(call, block),
                               products, results.channels);
    }
    loops_.to_results(results, products, tiles, checks.data(), epilogue, result);
  }

  Convolution op_;
  ImageSplit split_;
  /// Describes the filters of one block of output channels.
  FilterMatrix filters_;
  int64_t stride_;
  int64_t filter_stride_;
  Scratch filter_points_;
};

/// Each task accumulates the weight gradient over its tiles in the Winograd domain, and transforms it once.
/// The parts are fixed and are added in order, so results are bitwise reproducible for a given thread count.
class WeightKernel final : public WinogradKernel {
 public:
  explicit WeightKernel(const ConvShapes& shapes)
      : WinogradKernel(shapes.x, shapes.y),
        split_(split_weights(sizes(), workers_)),
        size_(shapes.weight.size()) {
    partial_gradients_ = Scratch::floats(needs_.workspace, (split_.parts - 1) * size_);
    plan_tasks(split_.tasks(), split_.scratch_floats());
    needs_.input_layouts = {layout(), layout()};
  }

  void run(const KernelCall& call) const override {
    for_each_task(call, [&](int64_t task, float* scratch) { sum_tiles(call, task, scratch); });
    if (split_.parts > 1) add_parts(call);
  }

 private:
  [[nodiscard]] float* gradient_of(const KernelCall& call, int64_t part) const {
    return part == 0 ? call.output(0) : partial_gradients_.in(call.workspace) + ((part - 1) * size_);
  }

  void sum_tiles(const KernelCall& call, int64_t task, float* scratch) const {
    const int64_t part = task / split_.blocks();
    const int64_t output_blocks = second_.channels / split_.outputs;
    const int64_t input = task % split_.blocks() / output_blocks * split_.inputs;
    const int64_t output = task % output_blocks * split_.outputs;
    const TiledImages x_shape = first_.some_channels(split_.inputs);
    const TiledImages dy_shape = second_.some_channels(split_.outputs);
    const float* x_images = call.input(0) + offset_of(input);
    const float* dy_images = call.input(1) + offset_of(output);
    const auto following = [](PointMatrices before) {
      return before.data + (kWinogradPoints * before.stride);
    };
    const PointMatrices sums{scratch, point_stride(split_.inputs, split_.outputs)};
    const PointMatrices x{following(sums), point_stride(split_.batch, split_.inputs)};
    const PointMatrices dy{following(x), point_stride(split_.batch, split_.outputs)};

    const int64_t begin = split_.sizes.tiles * part / split_.parts;
    const int64_t end = split_.sizes.tiles * (part + 1) / split_.parts;
    const auto batch_at = [&](int64_t first) {
      return TileRange{first, std::min(split_.batch, end - first)};
    };
    TileChecks checks;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    // Track the first and the last batch that contain a direct tile.
    int64_t first_direct = end;
    int64_t last_direct = begin;
    for (int64_t first = begin; first < end; first += split_.batch) {
      const TileRange tiles = batch_at(first);
      loops_.from_inputs(x_shape, x_images, tiles, x, checks.data());
      if (leave_out_direct(std::span(checks).first(tiles.count), x)) {
        first_direct = std::min(first_direct, first);
        last_direct = first;
      }
      loops_.from_results(dy_shape, dy_images, tiles, dy);
      const StridedGemm gemm{.rows = split_.inputs,
                             .columns = split_.outputs,
                             .depth = tiles.count,
                             .a_row_stride = 1,
                             .a_depth_stride = split_.inputs,
                             .accumulates = first > begin};
      std::array coming = {after(tiles, x_shape, x_images), after(tiles, dy_shape, dy_images)};
      for (int64_t point = 0; point < kWinogradPoints; ++point) {
        for (Prefetcher& pixels : coming) pixels.step();
        gemm_.strided(gemm, x.data + (point * x.stride), dy.data + (point * dy.stride),
                      sums.data + (point * sums.stride));
      }
    }

    const FilterMatrix filters{.inputs = split_.inputs,
                               .outputs = split_.outputs,
                               .input_stride = 9,
                               .output_stride = 9 * first_.channels,
                               .flipped = false};
    float* gradient =
        gradient_of(call, part) + (output * filters.output_stride) + (input * filters.input_stride);
    for (int64_t row = 0; row < split_.inputs; ++row) loops_.to_filters(filters, sums, row, gradient);
    for (int64_t first = first_direct; first <= last_direct && first < end; first += split_.batch) {
      loops_.from_inputs(x_shape, x_images, batch_at(first), x, checks.data());
      loops_.add_gradient_directly(x_shape, x_images, dy_shape, dy_images, batch_at(first), checks.data(),
                                   filters, gradient);
    }
  }

  /// Clears the points of the direct tiles. Returns whether there are any.
  [[nodiscard]] bool leave_out_direct(std::span<const TileCheck> checks, PointMatrices x) const {
    if (std::ranges::none_of(checks, &TileCheck::is_direct)) return false;
    for (int64_t tile = 0; tile < std::ssize(checks); ++tile) {
      for (int64_t point = 0; point < kWinogradPoints && checks[tile].is_direct; ++point)
        std::fill_n(x.data + (point * x.stride) + (tile * split_.inputs), split_.inputs, 0.0F);
    }
    return true;
  }

  void add_parts(const KernelCall& call) const {
    constexpr int64_t kLine = 16;
    parallel_for(size_ / kLine, grain_for(kLine * split_.parts), [&](int64_t begin, int64_t end) {
      float* total = call.output(0);
      for (int64_t part = 1; part < split_.parts; ++part) {
        const float* term = gradient_of(call, part);
#pragma omp simd
        for (int64_t i = begin * kLine; i < end * kLine; ++i) total[i] += term[i];
      }
    });
  }

  WeightSplit split_;
  int64_t size_;
  /// Holds the gradients of all parts but the first, which writes straight to the result.
  Scratch partial_gradients_;
};

bool takes_winograd(const Op& call, const KernelRequest& request) {
  const auto& op = static_cast<const Convolution&>(call);
  const auto& [x, weight, y] = op.shapes;
  // With few tiles, transforming the filters costs more than it saves.
  const int64_t fewest_tiles = std::max(x[1], y[1]) > 128 ? 96 : 12;
  return fits_winograd(op) && count_tiles(x) >= fewest_tiles && !is_float64_or_integral(op, request) &&
         !convolves_in_bfloat16(op, request);
}

std::unique_ptr<Kernel> make(const Op& call, const KernelRequest& /*request*/) {
  const auto& op = static_cast<const Convolution&>(call);
  if (op.pass == ConvPass::backward_weight) return std::make_unique<WeightKernel>(op.shapes);
  return std::make_unique<ImageKernel>(op, op.pass == ConvPass::backward_data);
}

const bool winograd_registered = register_kernel(
    {typeid(Convolution), Device::Kind::cpu, make, {.accepts = takes_winograd, .algorithm = "Winograd"}});

}  // namespace
}  // namespace sluice::detail
