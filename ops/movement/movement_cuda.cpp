#include "ops/movement/movement_cuda.h"

#include <algorithm>
#include <optional>

#include "ops/core/primitives.h"
#include "ops/creation/fill.h"
#include "ops/cuda/grouped.h"
#include "ops/kernel/walks.h"
#include "ops/movement/regions.h"

namespace sluice::detail::cuda {
namespace {

/// Returns the matrices of x, if the copy transposes them and they are large enough to fill useful tiles. A
/// gather does well on thin matrices, as a warp's reads then fall in a few cache lines anyway.
std::optional<Matrices> as_transpose(const TensorType& x, const TensorType& result) {
  constexpr std::int64_t kThinnest = 8;
  if (x.shape.rank() != 4 || x.shape != result.shape || !fits_float(x.dtype)) return std::nullopt;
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
    // Up to this many elements, a gather in a launch group costs less than a launch of its own.
    constexpr std::int64_t kMostInGroup = std::int64_t{1} << 18U;
    const TensorType& x = request.inputs[0];
    const TensorType result = request.outputs[0].with(op.layout);
    walk_ = broadcast_walk(result, {x, request.view(0)});
    if (request.view(0) == nullptr) matrices_ = as_transpose(x, result);
    needs_ = {.input_layouts = {x.layout},
              .output_layouts = {result.layout},
              .groups = walk_.steps() <= kMostInGroup,
              .strided_inputs = slots(0)};
  }

  void run(const KernelCall& call) const override {
    if (!matrices_) return GroupedKernel::run(call);
    transpose(*call.stream, {*matrices_, {call.inputs[0], dtype_}, {call.outputs[0], dtype_}});
  }

 private:
  [[nodiscard]] ForEach<Gather> program(const KernelCall& call) const override {
    return {walk_.steps(), {walk_, size_of(dtype_), call.inputs[0], call.outputs[0]}};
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
  Convert::Packs packs_;
};

class RegionKernel final : public Kernel {
 public:
  RegionKernel(const Extract& op, const KernelRequest& request)
      : RegionKernel(op.regions, request, true, op.has_run_time_offset) {}
  RegionKernel(const Assemble& op, const KernelRequest& request)
      : RegionKernel(op.regions, request, false, op.has_run_time_offset) {
    const TensorType& whole = request.outputs[0];
    if (op.has_base) {
      background_ =
          prepare_kernel(Copy(whole.shape, Layout::row_major), {{&whole, 1}, {&whole, 1}, whole.device});
    } else if (!op.is_covered()) {
      background_ = prepare_kernel(Fill(whole, 0), {{}, {&whole, 1}, whole.device});
    }
  }

  void run(const KernelCall& call) const override {
    const std::span<const void* const> base =
        call.inputs.first(call.inputs.size() - (has_run_time_offset_ ? 1 : 0))
            .subspan(extracts_ ? 1 : moves_.size());
    if (background_ != nullptr && (base.empty() || base[0] != call.outputs[0]))
      background_->run({.inputs = base, .outputs = call.outputs, .stream = call.stream});
    launch_together<MoveRegion>(*call.stream, moves_.size(), [&](std::size_t i) {
      MoveRegion move = moves_[i];
      move.from = call.inputs[extracts_ ? 0 : i];
      move.to = call.outputs[extracts_ ? i : 0];
      if (has_run_time_offset_) move.run_time_offset = call.input<std::int64_t>(call.inputs.size() - 1);
      return ForEach<MoveRegion>{move.walk.steps(), move};
    });
  }

 private:
  RegionKernel(std::span<const Region> regions, const KernelRequest& request, bool extracts,
               bool has_run_time_offset)
      : extracts_(extracts), has_run_time_offset_(has_run_time_offset) {
    for (const Region& region : regions) {
      moves_.push_back({strided_walk(region.shape, region.strides), region.offset,
                        size_of(request.inputs[0].dtype), extracts, nullptr, nullptr});
    }
  }

  bool extracts_;
  bool has_run_time_offset_;
  std::vector<MoveRegion> moves_;
  /// Fills the elements that the regions do not cover.
  std::shared_ptr<const Kernel> background_;
};

const bool movement_registered =
    register_kernel<Extract, RegionKernel>(Device::Kind::gpu, {.floats = Floats::all}) &&
    register_kernel<Assemble, RegionKernel>(Device::Kind::gpu, {.floats = Floats::all}) &&
    register_kernel<Copy, CopyKernel>(Device::Kind::gpu, {.floats = Floats::all}) &&
    register_kernel<Cast, CastKernel>(Device::Kind::gpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
