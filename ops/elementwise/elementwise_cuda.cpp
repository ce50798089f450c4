// A single common function of floats has a kernel that needs no compiler. ops/expression/ serves the rest.
#include "ops/elementwise/elementwise_cuda.h"

#include "ops/cuda/on_gpu.h"
#include "ops/elementwise/domain.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"

namespace sluice::detail::cuda {
namespace {

template <int Lanes>
class CommonKernel final : public Kernel {
 public:
  CommonKernel(const Op& op, const KernelRequest& request) {
    const TensorType& output = request.outputs[0];
    const TensorType result = output.with(elementwise_layout(request.inputs, output.shape));
    needs_.output_layouts = {result.layout};
    needs_.strided_inputs = kAllSlots;
    program_.packs = {output.shape.size()};
    program_.result.dtype = output.dtype;
    choose_function(op);
    for (std::size_t i = 0; i < request.inputs.size(); ++i) {
      const Region* view = request.view(i);
      TensorType input = request.inputs[i];
      if (view == nullptr) input.layout = input.shape == result.shape ? result.layout : Layout::row_major;
      needs_.input_layouts.push_back(input.layout);
      const StridedWalk walk = broadcast_walk(result, {input, view});
      program_.inputs[first_ + static_cast<int>(i)] = {
          {nullptr, input.dtype}, walk.axes == 1 && walk.stride[0].first == 1 && request.is_aligned(i), walk};
    }
  }

  void run(const KernelCall& call) const override {
    MapCommon<Lanes> program = program_;
    for (int i = first_; const void* input : call.inputs) program.inputs[i++].elements.data = input;
    program.result.data = call.outputs[0];
    for_each(*call.stream, program.packs.count(), program);
  }

 private:
  void choose_function(const Op& op) {
    if (const auto* unary = dynamic_cast<const Unary*>(&op)) {
      program_.is_unary = true;
      program_.unary = unary->function;
    } else if (const auto* scalar = dynamic_cast<const BinaryWithNumber*>(&op)) {
      program_.binary = scalar->function;
      program_.number = static_cast<float>(scalar->number);
      first_ = scalar->number_first ? 1 : 0;
    } else {
      program_.binary = static_cast<const Binary&>(op).function;
    }
  }

  MapCommon<Lanes> program_{};
  /// This is the function's operand that the first input is.
  int first_ = 0;
};

/// Registers a kernel in which each thread writes 16 bytes of the result.
template <typename OpType>
bool register_common() noexcept {
  const auto make = [](const Op& op, const KernelRequest& request) -> std::unique_ptr<Kernel> {
    if (request.outputs[0].dtype == DType::float32) return std::make_unique<CommonKernel<kWide>>(op, request);
    return std::make_unique<CommonKernel<kLanesOf<Float16>>>(op, request);
  };
  const KernelFilter accepts = [](const Op& op, const KernelRequest& request) {
    return fits_float(request.outputs[0].dtype) && is_common(static_cast<const OpType&>(op).function);
  };
  return register_kernel(
      {typeid(OpType), Device::Kind::gpu, make, {Floats::all, accepts, "precompiled code"}});
}

struct GpuDomainKernel final : DomainKernel {
  using DomainKernel::DomainKernel;
  void run(const KernelCall& call) const override {
    with_check(call, [&](const auto& check, std::int64_t size) { OnGpu::each(call, size, check, 0); });
  }
};

const bool elementwise_registered = register_common<Unary>() && register_common<Binary>() &&
                                    register_common<BinaryWithNumber>() &&
                                    register_kernel<CheckDomain, GpuDomainKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
