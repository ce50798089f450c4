#include "ops/convolution/convolution_cuda.h"
#include "ops/cuda/on_gpu.h"

namespace sluice::detail::cuda {

void ReferenceConvolution::run(Stream& stream, const std::array<const void*, 3>& addresses,
                               void* /*workspace*/) const {
  with_float_type(result_.dtype, [&]<typename T>(T /*zero*/) {
    const auto operand = [&](std::size_t index) {
      return Elements{addresses.at(index), result_.dtype}.as<T>();
    };
    for_each(
        stream, divide_up(result_.shape.size(), stride_),
        Strided<ConvolveElement<T>>{stride_, {geometry_, accumulates_, operand(0), operand(1), operand(2)}});
  });
}

namespace {

class PlainConvolutionKernel final : public Kernel {
 public:
  PlainConvolutionKernel(const Convolution& op, const KernelRequest& request)
      : size_(request.outputs[0].shape.size()), geometry_(conv_geometry(op, Layout::row_major)) {}

  void run(const KernelCall& call) const override {
    constexpr std::int64_t kTypicalCost = 256;
    OnGpu::each(call, size_,
                ConvolveElement<double>{geometry_, false, call.input<double>(0), call.input<double>(1),
                                        call.output<double>(0)},
                kTypicalCost);
  }

 private:
  std::int64_t size_;
  ConvGeometry geometry_;
};

const bool plain_convolution_registered = register_kernel<Convolution, PlainConvolutionKernel>(
    Device::Kind::gpu, {.floats = Floats::all, .accepts = is_float64_or_integral});

}  // namespace
}  // namespace sluice::detail::cuda
