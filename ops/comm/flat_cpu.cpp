#include <algorithm>

#include "ops/comm/flat.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {
namespace {

void copy_floats(const KernelCall& /*call*/, float* to, const float* from, std::int64_t count) {
  std::copy_n(from, count, to);
}

class PackKernel final : public Kernel {
 public:
  PackKernel(const PackFlat& /*op*/, const KernelRequest& request) : ranges_(flat_ranges(request.inputs)) {}

  void run(const KernelCall& call) const override {
    move_arrays(call, ranges_, true, copy_floats);
    for (const auto [begin, count] : ranges_) {
      std::fill(call.output(0) + begin + count, call.output(0) + begin + flat_size(count), 0.0F);
    }
  }

 private:
  std::vector<Range> ranges_;
};

class EncodeKernel final : public Kernel {
 public:
  EncodeKernel(Encode op, const KernelRequest& /*request*/) : op_(std::move(op)) {}

  void run(const KernelCall& call) const override {
    const EncodeWord job = op_.functor(call);
    encode_all(job.codec, job.values, job.residual, job.new_residual, job.words, op_.range.count);
  }

 private:
  Encode op_;
};

class DecodeKernel final : public Kernel {
 public:
  DecodeKernel(Decode op, const KernelRequest& request) : op_(std::move(op)), codes_(request.inputs[1]) {}

  void run(const KernelCall& call) const override {
    const DecodeValue job = op_.functor(call, codes_);
    decode_all(job.codec, job.words, job.senders, job.values, op_.range.count);
  }

 private:
  Decode op_;
  TensorType codes_;
};

const bool flat_registered = register_kernel<PackFlat, PackKernel>(Device::Kind::cpu) &&
                             register_kernel<UnpackFlat, UnpackKernel<copy_floats>>(Device::Kind::cpu) &&
                             register_kernel<Encode, EncodeKernel>(Device::Kind::cpu) &&
                             register_kernel<Decode, DecodeKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
