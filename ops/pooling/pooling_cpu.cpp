// This kernel works on any layout: a plane is [H][W][block], and a block's channels are pooled together.
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/pooling/loops_cpu.h"
#include "ops/pooling/pooling.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// The loops' vectors hold channels, so row-major images are converted if they can be. That also suits the
/// convolution that usually comes next. A global average is the exception, since it reads whole planes.
Layout pool_layout(const Pool& op, const TensorType& given) {
  const bool is_global =
      op.kind == PoolKind::average && !op.backward && op.windows.rows.output * op.windows.columns.output == 1;
  const int64_t channels = given.shape[1];
  if (given.layout != Layout::row_major || is_global || channels % 8 != 0) return given.layout;
  return Layout::blocked8;
}

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Pool& op, const KernelRequest& request)
      : plane_{AxisTable(op.windows.rows), AxisTable(op.windows.columns), 0},
        loop_(pool_loop(op, request.inputs[0].dtype)),
        height_(request.outputs[0].shape[2]) {
    const TensorType& given = request.inputs.back();
    const Layout layout = pool_layout(op, given);
    needs_.input_layouts = {layout, layout};
    needs_.output_layouts = {layout};
    plane_.block = channel_geometry(given.with(layout)).block;
    planes_ = given.shape[0] * given.shape[1] / plane_.block;
    const auto plane_bytes = [&](const TensorType& type) {
      return static_cast<int64_t>(type.bytes()) / planes_;
    };
    bytes_ = {plane_bytes(request.inputs[0]), plane_bytes(given), plane_bytes(request.outputs[0])};
    const PoolAxis& rows = op.windows.rows;
    // In the backward pass, a window that spans two tasks is searched by both.
    grain_ = std::max(grain_for(2 * rows.input * op.windows.columns.input * plane_.block / height_),
                      op.backward && op.kind == PoolKind::max ? 4 * rows.input / rows.output : 1);
    add_to_footprint((rows.input + op.windows.columns.input) * 2 * sizeof(IndexRange));
  }

  void run(const KernelCall& call) const override {
    // The loop runs over the output rows, so that even a single image is split among the threads.
    parallel_for(planes_ * height_, grain_, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin / height_; plane * height_ < end; ++plane) {
        const int64_t top = plane * height_;
        loop_(plane_, {std::max<int64_t>(begin - top, 0), std::min(end - top, height_)},
              call.input<std::byte>(0) + (plane * bytes_[0]),
              call.input<std::byte>(call.inputs.size() - 1) + (plane * bytes_[1]),
              call.output<std::byte>(0) + (plane * bytes_[2]));
      }
    });
  }

 private:
  PoolPlane plane_;
  PoolLoop loop_;
  int64_t height_;
  int64_t planes_;
  int64_t grain_;
  /// Holds the size of a plane of the first input, of the last input and of the result.
  std::array<int64_t, 3> bytes_{};
};

const bool pooling_registered = register_kernel<Pool, PoolKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail
