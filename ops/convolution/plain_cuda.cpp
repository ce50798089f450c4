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

const bool registered = register_plain_convolution<OnGpu>();

}  // namespace
}  // namespace sluice::detail::cuda
