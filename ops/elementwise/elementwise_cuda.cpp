#include "ops/elementwise/elementwise_cuda.h"

#include "ops/core/kernel.h"
#include "ops/core/walks.h"
#include "ops/elementwise/elementwise.h"

namespace sluice::detail::cuda {
namespace {

KernelNeeds same_layout(const TensorType& x) {
  return {.input_layouts = {x.layout}, .output_layouts = {x.layout}};
}

class UnaryKernel final : public Kernel {
 public:
  UnaryKernel(const Unary& op, const KernelRequest& request)
      : function_(op.function), packs_{request.outputs[0].shape.size()} {
    needs_ = same_layout(request.inputs[0]);
  }

  void run(const KernelCall& call) const override {
    for_each(*call.stream, packs_.count(), MapUnary{function_, packs_, call.input(0), call.output(0)});
  }

 private:
  UnaryFunction function_;
  Packs packs_;
};

class BinaryWithNumberKernel final : public Kernel {
 public:
  BinaryWithNumberKernel(const BinaryWithNumber& op, const KernelRequest& request)
      : function_(op.function),
        number_(op.number),
        number_first_(op.number_first),
        packs_{request.outputs[0].shape.size()} {
    needs_ = same_layout(request.inputs[0]);
  }

  void run(const KernelCall& call) const override {
    for_each(*call.stream, packs_.count(),
             MapWithNumber{function_, number_, number_first_, packs_, call.input(0), call.output(0)});
  }

 private:
  BinaryFunction function_;
  float number_;
  bool number_first_;
  Packs packs_;
};

class BinaryKernel final : public Kernel {
 public:
  BinaryKernel(const Binary& op, const KernelRequest& request)
      : function_(op.function), packs_{request.outputs[0].shape.size()} {
    const TensorType& output = request.outputs[0];
    const TensorType result = output.with(elementwise_layout(request.inputs, output.shape));
    needs_.input_layouts = elementwise_input_layouts(request.inputs, result);
    needs_.output_layouts = {result.layout};
    walk_ = broadcast_walk(result, request.inputs[0].with(needs_.input_layouts[0]),
                           request.inputs[1].with(needs_.input_layouts[1]));
  }

  void run(const KernelCall& call) const override {
    const float* a = call.input(0);
    const float* b = call.input(1);
    if (walk_.axes == 1 && walk_.stride[0].first == 1 && walk_.stride[0].second == 1) {
      for_each(*call.stream, packs_.count(), MapBinary{function_, packs_, a, b, call.output(0)});
    } else {
      for_each(*call.stream, packs_.size, MapBroadcast{function_, walk_, a, b, call.output(0)});
    }
  }

 private:
  BinaryFunction function_;
  Packs packs_;
  StridedWalk walk_;
};

const bool registered = register_kernel<Unary, UnaryKernel>(Device::Kind::gpu) &&
                        register_kernel<Binary, BinaryKernel>(Device::Kind::gpu) &&
                        register_kernel<BinaryWithNumber, BinaryWithNumberKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
