#include "ops/core/kernel.h"
#include "ops/core/walks.h"
#include "ops/cpu/runs.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/loops_cpu.h"

namespace sluice::detail {
namespace {

class UnaryKernel final : public Kernel {
 public:
  UnaryKernel(const Unary& op, const KernelRequest& request)
      : loop_(unary_loop(op.function)), size_(request.inputs[0].shape.size()) {
    needs_.input_layouts = needs_.output_layouts = {request.inputs[0].layout};
  }

  void run(const KernelCall& call) const override {
    parallel_for(size_, kElementsPerTask, [&](std::int64_t begin, std::int64_t end) {
      loop_(call.input(0), call.output(0), begin, end);
    });
  }

 private:
  UnaryLoop loop_;
  std::int64_t size_;
};

/// A number is an operand that is broadcast to every element.
class BinaryKernel final : public Kernel {
 public:
  BinaryKernel(const Binary& op, const KernelRequest& request) : loop_(binary_loop(op.function)) {
    const TensorType result = choose_layouts(request);
    walk_ = broadcast_walk(result, request.inputs[0].with(input_layout(0)),
                           request.inputs[1].with(input_layout(1)));
  }

  BinaryKernel(const BinaryWithNumber& op, const KernelRequest& request)
      : loop_(binary_loop(op.function)), number_(op.number), number_first_(op.number_first) {
    const TensorType result = choose_layouts(request);
    const TensorType scalar = result.with(Shape{});
    walk_ = number_first_ ? broadcast_walk(result, scalar, result) : broadcast_walk(result, result, scalar);
  }

  void run(const KernelCall& call) const override {
    const float* a = call.input(0);
    const float* b = call.inputs.size() > 1 ? call.input(1) : &number_;
    if (number_first_) std::swap(a, b);
    parallel_for(walk_.steps(), kElementsPerTask, [&](std::int64_t begin, std::int64_t end) {
      loop_(walk_, a, b, call.output(0), begin, end);
    });
  }

 private:
  TensorType choose_layouts(const KernelRequest& request) {
    const TensorType result =
        request.outputs[0].with(elementwise_layout(request.inputs, request.outputs[0].shape));
    needs_.input_layouts = elementwise_input_layouts(request.inputs, result);
    needs_.output_layouts = {result.layout};
    return result;
  }

  BinaryLoop loop_;
  StridedWalk walk_;
  float number_ = 0;
  bool number_first_ = false;
};

const bool registered = register_kernel<Unary, UnaryKernel>(Device::Kind::cpu) &&
                        register_kernel<Binary, BinaryKernel>(Device::Kind::cpu) &&
                        register_kernel<BinaryWithNumber, BinaryKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
