#include "ops/elementwise/elementwise_cuda.h"

#include "ops/cuda/on_gpu.h"
#include "ops/elementwise/domain.h"
#include "ops/elementwise/exact.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"

namespace sluice::detail::cuda {
namespace {

template <int Links, int Lanes>
class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Op& op, const KernelRequest& request) {
    const TensorType& output = request.outputs[0];
    const TensorType result = output.with(elementwise_layout(request.inputs, output.shape));
    needs_.input_layouts = elementwise_input_layouts(request.inputs, result);
    needs_.output_layouts = {result.layout};
    needs_.strided_inputs = kAllSlots;
    program_.packs = {output.shape.size()};
    program_.result.dtype = output.dtype;
    for (const Link& link : links_of(op)) program_.links[program_.count++] = link;
    for (std::size_t i = 0; i < request.inputs.size(); ++i) {
      const Region* view = request.view(i);
      const TensorType input =
          view != nullptr ? request.inputs[i] : request.inputs[i].with(needs_.input_layouts[i]);
      const StridedWalk walk = broadcast_walk(result, {input, view});
      program_.inputs[static_cast<int>(i)] = {
          {nullptr, input.dtype}, walk.axes == 1 && walk.stride[0].first == 1 && request.is_aligned(i), walk};
    }
  }

  void run(const KernelCall& call) const override {
    MapChain<Links, Lanes> program = program_;
    for (std::size_t i = 0; i < call.inputs.size(); ++i)
      program.inputs[static_cast<int>(i)].elements.data = call.inputs[i];
    program.result.data = call.outputs[0];
    for_each(*call.stream, program.packs.count(), program);
  }

 private:
  MapChain<Links, Lanes> program_{};
};

/// Registers a chain kernel in which each thread writes 16 bytes of the result.
template <typename OpType, int Links>
bool register_chain() noexcept {
  const auto make = [](const Op& op, const KernelRequest& request) -> std::unique_ptr<Kernel> {
    if (request.outputs[0].dtype == DType::float32)
      return std::make_unique<ChainKernel<Links, kWide>>(op, request);
    return std::make_unique<ChainKernel<Links, kLanesOf<Float16>>>(op, request);
  };
  return register_kernel({typeid(OpType), Device::Kind::gpu, make, {.floats = Floats::all}});
}

const bool registered = register_exact_kernels<OnGpu>() && register_chain<Unary, 1>() &&
                        register_chain<Binary, 1>() && register_chain<BinaryWithNumber, 1>() &&
                        register_chain<Chain, kMostLinks>() &&
                        register_kernel<CheckDomain, DomainKernel<OnGpu>>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
