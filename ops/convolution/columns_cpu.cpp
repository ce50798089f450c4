// This kernel convolves float64, which oneDNN lacks. It lays windows out as the columns of a matrix (im2col),
// a block at a time, and multiplies them with the blocked GEMM.
#include <sluice/engine.h>
#include "ops/convolution/convolution.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/matmul/blocked_gemm_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

Matrix matrix(const double* data, int64_t row_stride) { return {data, DType::float64, row_stride}; }

class ColumnsKernel final : public Kernel {
 public:
  ColumnsKernel(const Convolution& op, const KernelRequest& /*request*/)
      : op_(op),
        inputs_(op.shapes.weight[1]),
        filters_(op.shapes.y[1] / op.options.groups),
        taps_(op.shapes.weight[2] * op.shapes.weight[3]),
        pixels_(op.shapes.y[2] * op.shapes.y[3]),
        channels_in_block_(std::clamp<int64_t>(kRowsInBlock / taps_, 1,
                                               divide_up(inputs_, op.pass == ConvPass::forward ? 1 : 2))),
        pixels_in_block_(std::clamp<int64_t>(kValuesInBlock / (channels_in_block_ * taps_), 1,
                                             std::min(kMostPixels, pixels_))),
        block_values_(round_up(channels_in_block_ * taps_ * pixels_in_block_, 8)) {
    needs_.workspace = default_engine().threads() * block_values_ * sizeof(double);
  }

  /// A task owns a part of the result, and goes through the dimension that the pass sums over.
  void run(const KernelCall& call) const override {
    const int64_t batch = op_.shapes.x[0];
    const int64_t channel_blocks = divide_up(inputs_, channels_in_block_);
    const int64_t pixel_blocks = divide_up(pixels_, pixels_in_block_);
    const bool is_forward = op_.pass == ConvPass::forward;
    const int64_t across = is_forward ? pixel_blocks : channel_blocks;
    const int64_t along = is_forward ? channel_blocks : pixel_blocks;
    const int64_t images = op_.pass == ConvPass::backward_weight ? batch : 1;
    const int64_t groups = op_.options.groups;
    const int64_t tasks = batch / images * groups * across;
    parallel_for(
        tasks, grain_for(op_.shapes.y.size() * inputs_ * taps_ / tasks / 8), [&](int64_t begin, int64_t end) {
          double* columns = static_cast<double*>(call.workspace) + (thread_role().worker * block_values_);
          for (int64_t task = begin; task < end; ++task) {
            for (int64_t step = 0; step < images * along; ++step) {
              const int64_t channel = (is_forward ? step : task % across) * channels_in_block_;
              const int64_t pixel = (is_forward ? task % across : step % along) * pixels_in_block_;
              multiply(call,
                       {.image = (task / across / groups) + (step / along),
                        .group = task / across % groups,
                        .channel = channel,
                        .channels = std::min(channels_in_block_, inputs_ - channel),
                        .pixel = pixel,
                        .pixels = std::min(pixels_in_block_, pixels_ - pixel),
                        .columns = columns},
                       step == 0);
            }
          }
        });
  }

 private:
  static constexpr int64_t kRowsInBlock = 160;
  static constexpr int64_t kMostPixels = 512;
  static constexpr int64_t kValuesInBlock = 32 << 10;

  /// Its columns have a row for each tap of some channels of a group, and a column for each of some pixels of
  /// y.
  struct Block {
    int64_t image;
    int64_t group;
    int64_t channel;
    int64_t channels;
    int64_t pixel;
    int64_t pixels;
    double* columns;
  };

  void multiply(const KernelCall& call, const Block& block, bool is_first) const {
    const auto& [x, weight, y] = op_.shapes;
    const int64_t rows = block.channels * taps_;
    const int64_t in_x = ((block.image * x[1]) + (block.group * inputs_) + block.channel) * x[2] * x[3];
    const auto part_of_y = [&](const double* data) {
      return matrix(data, pixels_).from((block.image * y[1]) + (block.group * filters_), block.pixel);
    };
    const auto part_of_weight = [&](const double* data) {
      return matrix(data, inputs_ * taps_).from(block.group * filters_, block.channel * taps_);
    };
    const Matrix columns = matrix(block.columns, block.pixels);
    auto* out = call.output<double>(0);
    if (op_.pass == ConvPass::backward_data) {
      if (is_first) std::fill_n(out + in_x, block.channels * x[2] * x[3], 0);
      gemm_.run({{rows, block.pixels, filters_},
                 part_of_weight(call.input<double>(1)).transposed(),
                 part_of_y(call.input<double>(0)),
                 columns});
      return pair_elements(block, out + in_x, [](const double& entry, double& element) { element += entry; });
    }
    std::fill_n(block.columns, rows * block.pixels, 0);
    pair_elements(block, call.input<double>(0) + in_x,
                  [](double& entry, const double& element) { entry = element; });
    GemmCall product = op_.pass == ConvPass::forward ? GemmCall{{filters_, block.pixels, rows},
                                                                part_of_weight(call.input<double>(1)),
                                                                columns,
                                                                part_of_y(out)}
                                                     : GemmCall{{filters_, rows, block.pixels},
                                                                part_of_y(call.input<double>(1)),
                                                                columns.transposed(),
                                                                part_of_weight(out)};
    if (!is_first) product.addend = product.result;
    gemm_.run(product);
  }

  /// Calls `visit(entry of the columns, its element of the planes)` for each entry that is not padding.
  template <typename Element, typename Visit>
  void pair_elements(const Block& block, Element* planes, Visit visit) const {
    const auto& [x, weight, y] = op_.shapes;
    const auto& options = op_.options;
    const int64_t stride = options.stride.width;
    const int64_t height = x[2];
    const int64_t width = x[3];
    const int64_t line = y[3];
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t down = (tap / weight[3] * options.dilation.height) - options.padding.height;
      const int64_t right = (tap % weight[3] * options.dilation.width) - options.padding.width;
      const int64_t leftmost = divide_up(std::max<int64_t>(-right, 0), stride);
      const int64_t rightmost = std::min(divide_up(std::max<int64_t>(width - right, 0), stride), line);
      for (int64_t row = block.pixel / line; row * line < block.pixel + block.pixels; ++row) {
        const int64_t source = (row * options.stride.height) + down;
        if (source < 0 || source >= height) continue;
        const int64_t start = (row * line) - block.pixel;
        const int64_t begin = std::max(leftmost, -start);
        const int64_t end = std::min(rightmost, block.pixels - start);
        for (int64_t channel = 0; channel < block.channels; ++channel) {
          const int64_t entries = (((channel * taps_) + tap) * block.pixels) + start;
          const int64_t elements = (((channel * height) + source) * width) + right;
          for (int64_t i = begin; i < end; ++i)
            visit(block.columns[entries + i], planes[elements + (i * stride)]);
        }
      }
    }
  }

  Convolution op_;
  /// These count the channels of one group.
  int64_t inputs_;
  int64_t filters_;
  int64_t taps_;
  int64_t pixels_;
  int64_t channels_in_block_;
  int64_t pixels_in_block_;
  int64_t block_values_;
  BlockedGemm gemm_{DType::float64};
};

const bool columns_registered = register_kernel<Convolution, ColumnsKernel>(
    Device::Kind::cpu, {.floats = Floats::all, .accepts = is_float64_or_integral});

}  // namespace
}  // namespace sluice::detail
