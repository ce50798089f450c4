#include "ops/comm/flat_cuda.h"

#include <utility>

#include "ops/comm/flat.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {
namespace {

void copy_floats(const KernelCall& call, float* to, const float* from, std::int64_t count) {
  const Packs packs{count};
  for_each(*call.stream, packs.count(), CopyFloats{.packs = packs, .from = from, .to = to});
}

class PackKernel final : public Kernel {
 public:
  PackKernel(const PackFlat& /*op*/, const KernelRequest& request) : ranges_(flat_ranges(request.inputs)) {}

  void run(const KernelCall& call) const override {
    move_arrays(call, ranges_, true, copy_floats);
    ClearGaps gaps{.ends = {}, .flat = call.output(0)};
    int found = 0;
    const auto clear = [&] { for_each(*call.stream, std::exchange(found, 0) * kFlatUnit, gaps); };
    for (const auto [begin, count] : ranges_) {
      if (count % kFlatUnit != 0) gaps.ends[found++] = begin + count;
      if (found == ClearGaps::kMost) clear();
    }
    if (found > 0) clear();
  }

 private:
  std::vector<Range> ranges_;
};

class EncodeKernel final : public Kernel {
 public:
  EncodeKernel(Encode op, const KernelRequest& /*request*/) : op_(std::move(op)) {}

  void run(const KernelCall& call) const override {
    const EncodeWord job = op_.functor(call);
    if (!job.codec.is_scaled) return for_each(*call.stream, job.codec.words(op_.range.count), job);
    const EncodeBlock by_block = EncodeBlock::of(job, op_.range.count);
    for_each(*call.stream, by_block.blocks, by_block);
  }

 private:
  Encode op_;
};

class DecodeKernel final : public Kernel {
 public:
  DecodeKernel(Decode op, const KernelRequest& request) : op_(std::move(op)), codes_(request.inputs[1]) {}

  void run(const KernelCall& call) const override {
    for_each(*call.stream, op_.range.count, op_.functor(call, codes_));
  }

 private:
  Decode op_;
  TensorType codes_;
};

const bool flat_registered = register_kernel<PackFlat, PackKernel>(Device::Kind::gpu) &&
                             register_kernel<UnpackFlat, UnpackKernel<copy_floats>>(Device::Kind::gpu) &&
                             register_kernel<Encode, EncodeKernel>(Device::Kind::gpu) &&
                             register_kernel<Decode, DecodeKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
