// This backward-data kernel is for few input channels, where oneDNN leaves most SIMD lanes empty. Here the
// lanes hold a whole window: a GEMM computes each window's gradient, which is then added to dx (col2im).

#include <sluice/engine.h>

#include "ops/convolution/convolution.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/rounding.h"
#include "ops/matmul/gemm_cpu.h"
#include "ops/pooling/windows.h"

namespace sluice::detail {
namespace {

using std::int64_t;

// `StridedGemm` needs its row and column counts to be multiples of these.
constexpr int64_t kRows = 4;
constexpr int64_t kColumns = 16;
constexpr int64_t kPixelsTogether = 24;

/// With fewer images than workers, each image is split into bands of rows. A window that spans two bands is
/// computed twice.
int64_t count_bands(const ConvShapes& shapes) {
  const int64_t most = std::max<int64_t>(2 * shapes.x[2] / (shapes.weight[2] + 1), 1);
  return std::clamp<int64_t>(default_engine().threads() / shapes.x[0], 1, most);
}

class FewChannelBackwardData final : public Kernel {
 public:
  FewChannelBackwardData(const Convolution& op, const KernelRequest& request)
      : shapes_(op.shapes),
        options_(op.options),
        columns_(round_up(shapes_.weight.size() / shapes_.weight[0], kColumns)),
        bands_(count_bands(op.shapes)),
        filters_(Scratch::floats(needs_.workspace, shapes_.weight[0] * columns_)),
        windows_(Scratch::floats(needs_.workspace, default_engine().threads() * kPixelsTogether * columns_)) {
    const TensorType& given = request.inputs[0];
    const TensorType dy = given.layout == Layout::row_major ? given.with(Layout::channels_last) : given;
    block_ = channel_geometry(dy).block;
    needs_.input_layouts = {dy.layout};
    needs_.output_layouts = {Layout::channels_last};
  }

  void run(const KernelCall& call) const override {
    float* filters = filters_.in(call.workspace);
    pack(call.input(1), filters);
    const int64_t images = shapes_.x[0];
    const int64_t height = shapes_.x[2];
    parallel_for(images * bands_, 1, [&](int64_t begin, int64_t end) {
      float* windows = windows_.in(call.workspace) + (thread_role().worker * kPixelsTogether * columns_);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t image = task / bands_;
        const int64_t band = task % bands_;
        differentiate(call.input(0) + (image * (shapes_.y.size() / images)), filters, windows,
                      {height * band / bands_, height * (band + 1) / bands_},
                      call.output(0) + (image * (shapes_.x.size() / images)));
      }
    });
  }

 private:
  /// Packs the weight into one row for each filter, with the channels last.
  void pack(const float* weight, float* filters) const {
    const int64_t channels = shapes_.weight[1];
    const int64_t taps = shapes_.weight[2] * shapes_.weight[3];
    std::fill_n(filters, shapes_.weight[0] * columns_, 0.0F);
    for (int64_t filter = 0; filter < shapes_.weight[0]; ++filter, filters += columns_) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t tap = 0; tap < taps; ++tap) filters[(tap * channels) + channel] = *weight++;
      }
    }
  }

  /// Writes one band of the rows of an image's gradient.
  void differentiate(const float* dy, const float* filters, float* windows, IndexRange band,
                     float* dx) const {
    const int64_t pixels = shapes_.y[2] * shapes_.y[3];
    const int64_t depth = shapes_.y[1];
    const int64_t line = shapes_.x[3] * shapes_.x[1];
    std::fill(dx + (band.begin * line), dx + (band.end * line), 0.0F);
    const PoolAxis down{shapes_.x[2], shapes_.y[2], shapes_.weight[2], options_.stride.height,
                        options_.padding.height};
    const int64_t end = down.windows_over(band.end - 1).end * shapes_.y[3];
    for (int64_t done = down.windows_over(band.begin).begin * shapes_.y[3]; done < end;) {
      // The last GEMM is extended over rows that are not needed, to reach a multiple of `kRows`.
      const int64_t rows = std::min(kPixelsTogether, std::max((end - done) / kRows * kRows, kRows));
      const int64_t first = std::min(done, pixels - rows);
      for (int64_t channel = 0; channel < depth; channel += block_) {
        gemm_.strided({.rows = rows,
                       .columns = columns_,
                       .depth = block_,
                       .a_row_stride = block_,
                       .a_depth_stride = 1,
                       .accumulates = channel > 0},
                      dy + (channel * pixels) + (first * block_), filters + (channel * columns_), windows);
      }
      add_windows(windows + ((done - first) * columns_), done, std::min(first + rows, end), band, dx);
      done = first + rows;
    }
  }

  void add_windows(const float* window, int64_t begin, int64_t end, IndexRange band, float* dx) const {
    const int64_t channels = shapes_.x[1];
    const int64_t line = shapes_.x[3] * channels;
    const int64_t window_height = shapes_.weight[2];
    const int64_t window_line = shapes_.weight[3] * channels;
    const int64_t across = shapes_.y[3];
    for (int64_t pixel = begin; pixel < end; ++pixel, window += columns_) {
      const int64_t top = (pixel / across * options_.stride.height) - options_.padding.height;
      const int64_t left = ((pixel % across * options_.stride.width) - options_.padding.width) * channels;
      const int64_t from = std::max<int64_t>(-left, 0);
      const int64_t to = std::min(window_line, line - left);
      for (int64_t row = std::max<int64_t>(band.begin - top, 0);
           row < std::min(window_height, band.end - top); ++row) {
#pragma omp simd
        for (int64_t i = from; i < to; ++i)
          dx[((top + row) * line) + left + i] += window[(row * window_line) + i];
      }
    }
  }

  const GemmLoops& gemm_ = gemm_loops();
  ConvShapes shapes_;
  Conv2dOptions options_;
  int64_t columns_;
  int64_t bands_;
  int64_t block_ = 0;
  Scratch filters_;
  Scratch windows_;
};

bool takes_few_channels(const Op& call, const KernelRequest& request) {
  const auto& op = static_cast<const Convolution&>(call);
  constexpr int64_t kMostChannels = 4;
  return op.pass == ConvPass::backward_data && !op.epilogue.addend && op.options.groups == 1 &&
         op.options.dilation == 1 && op.shapes.x[1] <= kMostChannels &&
         op.shapes.y[2] * op.shapes.y[3] >= kRows && gemm_loops().lanes >= 8 &&
         !is_float64_or_integral(op, request);
}

const bool few_channels_registered = register_kernel<Convolution, FewChannelBackwardData>(
    Device::Kind::cpu, {.accepts = takes_few_channels, .algorithm = "few channels"});

}  // namespace
}  // namespace sluice::detail
