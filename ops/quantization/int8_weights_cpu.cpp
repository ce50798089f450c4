// Decoding multiplies a few rows by the whole weight, so its time is that of reading the codes once.
#include "ops/cpu/runs.h"
#include "ops/quantization/int8_weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantization/int8_weights_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

/// Computes the columns of the result from `begin` to `end`. `shape` is that of the codes.
void dot_codes(const KernelCall& call, const Shape& shape, int64_t rows, int64_t begin, int64_t end) {
  constexpr int64_t kAhead = 2048;
  const int64_t groups = shape[1];
  const int64_t group = shape[2];
  const Vec zero = hn::Set(Floats(), kZeroCode);
  for (int64_t output = begin; output < end; ++output) {
    for (int64_t row = 0; row < rows; ++row) {
      const float* x = call.input(0) + (row * groups * group);
      const std::uint8_t* codes = call.input<std::uint8_t>(1) + (output * groups * group);
      const float* scales = call.input(2) + (output * groups);
      Vec total = hn::Zero(Floats());
      for (int64_t index = 0; index < groups; ++index, x += group, codes += group) {
        __builtin_prefetch(codes + kAhead);
        Vec sum = hn::Zero(Floats());
        const auto add = [&](int64_t at, int64_t count) SLUICE_INLINE_LAMBDA {
          sum = hn::MulAdd(load_as_floats(codes + at, count) - zero, load_as_floats(x + at, count), sum);
        };
        group == kInt8Group ? each_vector(Floats(), kInt8Group, add) : each_vector(Floats(), group, add);
        total = plus_times(total, scales[index], sum);
      }
      call.output(0)[(row * shape[0]) + output] = hn::ReduceSum(Floats(), total);
    }
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

HWY_EXPORT(dot_codes);

class DotKernel final : public Kernel {
 public:
  DotKernel(const Int8WeightMatmul& /*op*/, const KernelRequest& request)
      : codes_(request.inputs[1].shape), rows_(request.inputs[0].shape[0]) {}

  void run(const KernelCall& call) const override {
    parallel_for(codes_[0], grain_for(codes_[1] * codes_[2] / 4), [&](std::int64_t begin, std::int64_t end) {
      HWY_DYNAMIC_DISPATCH(dot_codes)(call, codes_, rows_, begin, end);
    });
  }

 private:
  Shape codes_;
  std::int64_t rows_;
};

bool takes_int8_weights(const Op& op, const KernelRequest& request) {
  constexpr std::int64_t kMostRows = 4;
  const TensorType& x = request.inputs[0];
  return !static_cast<const Int8WeightMatmul&>(op).backward && x.dtype == DType::float32 &&
         x.shape[0] <= kMostRows;
}

const bool int8_weights_registered = register_kernel<Int8WeightMatmul, DotKernel>(
    Device::Kind::cpu, {.accepts = takes_int8_weights, .algorithm = "dot products"});

}  // namespace
}  // namespace sluice::detail
#endif
