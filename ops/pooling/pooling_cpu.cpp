// This kernel works on any layout: a plane is [H][W][block], and a block's channels are pooled together.
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/pooling/max_loops_cpu.h"
#include "ops/pooling/pooling.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Pool& op, const KernelRequest& request)
      : is_max_(op.kind == PoolKind::max),
        backward_(op.backward),
        rows_(op.windows.rows),
        columns_(op.windows.columns) {
    // A one-pixel image is the same in every layout, so it would leave the result row-major, and the next
    // convolution would have to convert it.
    const TensorType& given = request.inputs.back();
    const ChannelGeometry from = channel_geometry(given);
    const bool spreads_a_pixel = !is_max_ && backward_ && from.pixels == 1 && from.channels % 8 == 0;
    const Layout layout = spreads_a_pixel ? Layout::blocked8 : given.layout;
    needs_.input_layouts = {layout, layout};
    needs_.output_layouts = {layout};
    block_ = channel_geometry(given.with(layout)).block;
    planes_ = from.batch * from.channels / block_;
  }

  void run(const KernelCall& call) const override {
    // The loop runs over the output rows, so that even a single image is split among the threads.
    const int64_t height = backward_ ? rows_.input : rows_.output;
    const int64_t cost = rows_.output * rows_.window * columns_.output * columns_.window * block_ / height;
    // In the backward pass, a window that spans two tasks is searched by both.
    const int64_t grain = std::max(grain_for(cost), backward_ && is_max_ ? 4 * rows_.stride : 1);
    parallel_for(planes_ * height, grain, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin / height; plane * height < end; ++plane) {
        const int64_t top = plane * height;
        pool_rows(call, plane, {std::max<int64_t>(begin - top, 0), std::min(end - top, height)});
      }
    });
  }

 private:
  struct Window {
    IndexRange rows;
    IndexRange columns;
    /// This is the window's offset in the pooled plane.
    int64_t cell;
  };

  void pool_rows(const KernelCall& call, int64_t plane, IndexRange written) const {
    const int64_t image = rows_.input * columns_.input * block_;
    const int64_t pooled = rows_.output * columns_.output * block_;
    const float* in = call.input(0) + (plane * (backward_ ? pooled : image));
    float* out = call.output(0) + (plane * (backward_ ? image : pooled));
    const int64_t line = (backward_ ? columns_.input : columns_.output) * block_;
    if (backward_ || !is_max_) std::fill(out + (written.begin * line), out + (written.end * line), 0.0F);
    if (is_max_) {
      (backward_ ? loops_.scatter : loops_.gather)({rows_, columns_}, block_, written,
                                                   call.input(1) + (plane * image), in, out);
      return;
    }
    const IndexRange windows = backward_ ? rows_.windows_over(written) : written;
    for (int64_t row = windows.begin; row < windows.end; ++row) {
      IndexRange rows = rows_.elements_of(row);
      if (backward_) rows = {std::max(rows.begin, written.begin), std::min(rows.end, written.end)};
      for (int64_t column = 0; column < columns_.output; ++column) {
        const int64_t cell = ((row * columns_.output) + column) * block_;
        average({.rows = rows, .columns = columns_.elements_of(column), .cell = cell}, in, out);
      }
    }
  }

  template <typename Visit>
  void for_each_pixel(const Window& window, Visit visit) const {
    for (int64_t row = window.rows.begin; row < window.rows.end; ++row) {
      for (int64_t column = window.columns.begin; column < window.columns.end; ++column) {
        visit(((row * columns_.input) + column) * block_);
      }
    }
  }

  void average(const Window& window, const float* in, float* out) const {
    const float share = 1.0F / static_cast<float>(rows_.window * columns_.window);
    for_each_pixel(window, [&](int64_t pixel) {
      const float* from = in + (backward_ ? window.cell : pixel);
      float* to = out + (backward_ ? pixel : window.cell);
      for (int64_t lane = 0; lane < block_; ++lane) to[lane] += share * from[lane];
    });
  }

  MaxPoolLoops loops_ = max_pool_loops();
  bool is_max_;
  bool backward_;
  PoolAxis rows_;
  PoolAxis columns_;
  int64_t block_;
  int64_t planes_;
};

const bool registered = register_kernel<Pool, PoolKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
