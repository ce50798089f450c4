#include "ops/movement/movement_cuda.h"

#include <algorithm>
#include <optional>

#include "ops/core/walks.h"
#include "ops/cuda/grouped.h"
#include "ops/movement/movement.h"

namespace sluice::detail::cuda {
namespace {

/// The matrices of x, if the copy transposes them and they are large enough to fill useful squares.
/// A gather does well on thin ones, as a warp's reads then fall in a few cache lines anyway.
std::optional<Matrices> as_transpose(const TensorType& x, const TensorType& result) {
  constexpr std::int64_t kThinnest = 8;
  if (x.shape.rank() != 4 || x.shape != result.shape || !is_floating(x.dtype)) return std::nullopt;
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

class CopyKernel final : public GroupedKernel<Gather> {
 public:
  CopyKernel(const Copy& op, const KernelRequest& request) : dtype_(request.inputs[0].dtype) {
    // A gather costs less than a launch of its own up to here.
    constexpr std::int64_t kMostInGroup = std::int64_t{1} << 18U;
    const TensorType& x = request.inputs[0];
    const TensorType result = request.outputs[0].with(op.layout);
    walk_ = broadcast_walk(result, x);
    matrices_ = as_transpose(x, result);
    needs_ = {.input_layouts = {x.layout},
              .output_layouts = {result.layout},
              .groups = walk_.steps() <= kMostInGroup};
  }

  void run(const KernelCall& call) const override {
    if (!matrices_) return GroupedKernel::run(call);
    transpose(*call.stream, {*matrices_, {call.inputs[0], dtype_}, {call.outputs[0], dtype_}});
  }

 private:
  [[nodiscard]] ForEach<Gather> program(const KernelCall& call) const override {
    return {walk_.steps(), {walk_, call.inputs[0], {call.outputs[0], dtype_}}};
  }

  DType dtype_;
  StridedWalk walk_;
  std::optional<Matrices> matrices_;
};

class CastKernel final : public GroupedKernel<Convert> {
 public:
  CastKernel(const Cast& op, const KernelRequest& request)
      : from_(request.inputs[0].dtype), to_(op.dtype), packs_{request.outputs[0].shape.size()} {
    needs_.input_layouts = needs_.output_layouts = {request.inputs[0].layout};
  }

 private:
  [[nodiscard]] ForEach<Convert> program(const KernelCall& call) const override {
    return {packs_.count(), {packs_, {call.inputs[0], from_}, {call.outputs[0], to_}}};
  }

  DType from_;
  DType to_;
  Packs packs_;
};

const bool registered = register_kernel<Copy, CopyKernel>(Device::Kind::gpu, Floats::all) &&
                        register_kernel<Cast, CastKernel>(Device::Kind::gpu, Floats::all);

}  // namespace
}  // namespace sluice::detail::cuda
