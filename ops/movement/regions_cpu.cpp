#include <cstring>
#include "ops/cpu/runs.h"
#include "ops/cpu/strided_copy.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"
#include "ops/movement/regions.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class RegionKernel final : public Kernel {
 public:
  RegionKernel(const Extract& op, const KernelRequest& request)
      : RegionKernel(op.regions, request, true, op.has_run_time_offset) {}
  RegionKernel(const Assemble& op, const KernelRequest& request)
      : RegionKernel(op.regions, request, false, op.has_run_time_offset) {
    has_base_ = op.has_base;
    background_ = op.is_covered() ? 0 : op.shape.size();
  }

  void run(const KernelCall& call) const override {
    const auto input = [&](std::size_t index) { return call.input<std::byte>(index); };
    if (background_ > 0) fill(has_base_ ? input(parts_.size()) : nullptr, call.output<std::byte>(0));
    const int64_t shift = has_run_time_offset_ ? *call.input<int64_t>(call.inputs.size() - 1) : 0;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (parts_[i].is_empty) continue;
      const int64_t offset = (parts_[i].offset + shift) * element_bytes_;
      extracts_ ? parts_[i].copy.run(input(0) + offset, call.outputs[i])
                : parts_[i].copy.run(input(i), call.output<std::byte>(0) + offset);
    }
  }

 private:
  struct Part {
    StridedCopy copy;
    int64_t offset;
    bool is_empty;
  };

  RegionKernel(std::span<const Region> regions, const KernelRequest& request, bool extracts,
               bool has_run_time_offset)
      : extracts_(extracts),
        has_run_time_offset_(has_run_time_offset),
        element_bytes_(static_cast<int64_t>(size_of(request.inputs[0].dtype))) {
    using enum StridedCopy::Direction;
    for (const Region& region : regions) {
      parts_.push_back({StridedCopy(strided_walk(region.shape, region.strides), element_bytes_,
                                    extracts ? gather : scatter),
                        region.offset, region.shape.size() == 0});
    }
  }

  void fill(const std::byte* base, std::byte* whole) const {
    if (base == whole) return;
    parallel_for(background_ * element_bytes_, 8 * kElementsPerTask, [&](int64_t begin, int64_t end) {
      base != nullptr ? std::memcpy(whole + begin, base + begin, end - begin)
                      : std::memset(whole + begin, 0, end - begin);
    });
  }

  bool extracts_;
  bool has_run_time_offset_;
  bool has_base_ = false;
  int64_t element_bytes_;
  /// This is the size of the whole array if the regions do not cover it, and 0 otherwise.
  int64_t background_ = 0;
  std::vector<Part> parts_;
};

/// Concatenates channels-last images along their channels, and leaves them in that layout.
class JoinKernel final : public Kernel {
 public:
  JoinKernel(const Assemble& op, const KernelRequest& request)
      : channels_(op.shape[1]), pixels_(op.shape.size() / channels_) {
    for (const TensorType& part : request.inputs) widths_.push_back(part.shape[1]);
    needs_.input_layouts.assign(widths_.size(), Layout::channels_last);
    needs_.output_layouts = {Layout::channels_last};
  }

  void run(const KernelCall& call) const override {
    parallel_for(pixels_, grain_for(channels_), [&](int64_t begin, int64_t end) {
      float* to = call.output(0) + (begin * channels_);
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        for (std::size_t part = 0; part < widths_.size(); ++part)
          to = std::copy_n(call.input(part) + (pixel * widths_[part]), widths_[part], to);
      }
    });
  }

 private:
  int64_t channels_;
  int64_t pixels_;
  std::vector<int64_t> widths_;
};

bool joins_channels_last(const Op& call, const KernelRequest& request) {
  const auto& op = static_cast<const Assemble&>(call);
  if (op.has_base || op.has_run_time_offset || op.shape.rank() != 4 ||
      request.inputs[0].dtype != DType::float32 ||
      std::ranges::count(request.inputs, Layout::channels_last, &TensorType::layout) == 0)
    return false;
  int64_t channels = 0;
  for (const Region& region : op.regions) {
    if (region.shape.rank() != 4 || region.shape.size() == 0 || channels + region.shape[1] > op.shape[1] ||
        region != Region(op.shape).cut(1, channels, region.shape[1]))
      return false;
    channels += region.shape[1];
  }
  return channels == op.shape[1];
}

const bool regions_registered =
    register_kernel<Assemble, JoinKernel>(Device::Kind::cpu,
                                          {.accepts = joins_channels_last, .algorithm = "channels-last"}) &&
    register_kernel<Extract, RegionKernel>(Device::Kind::cpu, {.floats = Floats::all}) &&
    register_kernel<Assemble, RegionKernel>(Device::Kind::cpu, {.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail
