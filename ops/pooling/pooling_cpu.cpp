// Works on any layout: a plane is [H][W][block], and the block's channels are pooled side by side.
#include "ops/core/half.h"
#include "ops/core/kernel.h"
#include "ops/cpu/runs.h"
#include "ops/pooling/pooling.h"
#include "ops/reduction/maximum.h"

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
    // A single pixel reads the same in every layout, so it would leave the result row-major, only
    // for the next convolution to convert it.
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
    const int64_t image = rows_.input * columns_.input * block_;
    const int64_t pooled = rows_.output * columns_.output * block_;
    parallel_for(planes_, grain_for(image), [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const float* in = call.input(0) + (plane * (backward_ ? pooled : image));
        float* out = call.output(0) + (plane * (backward_ ? image : pooled));
        std::fill_n(out, backward_ ? image : pooled, 0.0F);
        for (int64_t row = 0, cell = 0; row < rows_.output; ++row) {
          for (int64_t column = 0; column < columns_.output; ++column, cell += block_) {
            const Window window{
                .rows = rows_.elements_of(row), .columns = columns_.elements_of(column), .cell = cell};
            is_max_ ? select(window, call.input(1) + (plane * image), in, out) : average(window, in, out);
          }
        }
      }
    });
  }

 private:
  struct Window {
    IndexRange rows;
    IndexRange columns;
    /// Its offset in the pooled plane.
    int64_t cell;
  };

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

  void select(const Window& window, const float* x, const float* in, float* out) const {
    constexpr int64_t kTogether = 16;
    int64_t lane = 0;
    for (; lane + kTogether <= block_; lane += kTogether)
      select_lanes<kTogether>(window, x + lane, in + lane, out + lane);
    for (; lane < block_; ++lane) select_lanes<1>(window, x + lane, in + lane, out + lane);
  }

  template <std::size_t Lanes>
  void select_lanes(const Window& window, const float* x, const float* in, float* out) const {
    const int64_t corner = ((window.rows.begin * columns_.input) + window.columns.begin) * block_;
    std::array<float, Lanes> best{};
    // From the corner. As wide as a float, so that the loop becomes vector code.
    std::array<std::uint32_t, Lanes> places{};
    std::copy_n(x + corner, Lanes, best.begin());
    for_each_pixel(window, [&](int64_t pixel) {
      const auto place = static_cast<std::uint32_t>(pixel - corner);
#pragma omp simd
      for (std::size_t lane = 0; lane < Lanes; ++lane) {
        const float value = x[pixel + lane];
        const std::uint32_t wins = -static_cast<std::uint32_t>(beats(value, best[lane]));
        places[lane] = (place & wins) | (places[lane] & ~wins);
        best[lane] = float_of((bits_of(value) & wins) | (bits_of(best[lane]) & ~wins));
      }
    });
    for (std::size_t lane = 0; lane < Lanes; ++lane) {
      if (backward_) {
        out[corner + places[lane] + lane] += in[window.cell + lane];
      } else {
        out[window.cell + lane] = in == x ? best[lane] : in[corner + places[lane] + lane];
      }
    }
  }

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
