#include "ops/movement/movement_cuda.h"

#include <algorithm>
#include <optional>

#include "ops/core/kernel.h"
#include "ops/core/walks.h"
#include "ops/movement/movement.h"

namespace sluice::detail::cuda {
namespace {

/// The matrices of x, if the copy transposes them and they are large enough to fill useful squares.
/// A gather does well on thin ones, as a warp's reads then fall in a few cache lines anyway.
std::optional<Matrices> as_transpose(const TensorType& x, const TensorType& result) {
  constexpr std::int64_t kThinnest = 8;
  if (x.shape.rank() != 4 || x.shape != result.shape) return std::nullopt;
  const ChannelGeometry sizes = channel_geometry(x);
  if (std::min(sizes.channels, sizes.pixels) < kThinnest) return std::nullopt;
  if (x.layout == Layout::row_major && result.layout == Layout::channels_last) {
    return Matrices{sizes.batch, sizes.channels, sizes.pixels};
  }
  if (x.layout == Layout::channels_last && result.layout == Layout::row_major) {
    return Matrices{sizes.batch, sizes.pixels, sizes.channels};
  }
  return std::nullopt;
}

class CopyKernel final : public Kernel {
 public:
  CopyKernel(const Copy& op, const KernelRequest& request) : dtype_(request.inputs[0].dtype) {
    const TensorType& x = request.inputs[0];
    const TensorType result = request.outputs[0].with(op.layout);
    needs_ = {.input_layouts = {x.layout}, .output_layouts = {result.layout}};
    walk_ = broadcast_walk(result, x);
    matrices_ = as_transpose(x, result);
  }

  void run(const KernelCall& call) const override {
    dtype_ == DType::float32 ? run_as<float>(call) : run_as<std::int64_t>(call);
  }

 private:
  template <typename T>
  void run_as(const KernelCall& call) const {
    if (matrices_) {
      transpose(*call.stream, *matrices_, call.input<T>(0), call.output<T>(0));
    } else {
      for_each(*call.stream, walk_.steps(), Gather<T>{walk_, call.input<T>(0), call.output<T>(0)});
    }
  }

  DType dtype_;
  StridedWalk walk_;
  std::optional<Matrices> matrices_;
};

class CastKernel final : public Kernel {
 public:
  CastKernel(const Cast& op, const KernelRequest& request)
      : dtype_(op.dtype), size_(request.outputs[0].shape.size()) {
    const Layout layout = request.inputs[0].layout;
    needs_ = {.input_layouts = {layout}, .output_layouts = {layout}};
  }

  void run(const KernelCall& call) const override {
    dtype_ == DType::float32 ? run_as<std::int64_t, float>(call) : run_as<float, std::int64_t>(call);
  }

 private:
  template <typename From, typename To>
  void run_as(const KernelCall& call) const {
    for_each(*call.stream, size_, Convert<From, To>{call.input<From>(0), call.output<To>(0)});
  }

  DType dtype_;
  std::int64_t size_;
};

const bool registered = register_kernel<Copy, CopyKernel>(Device::Kind::gpu) &&
                        register_kernel<Cast, CastKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
