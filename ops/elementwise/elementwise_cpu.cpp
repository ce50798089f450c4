// Every fused element-wise operator runs as a chain, one tile at a time, so that the intermediate values stay
// in the L1 cache.
#include "ops/cpu/on_cpu.h"
#include "ops/elementwise/domain.h"
#include "ops/elementwise/exact.h"
#include "ops/elementwise/loops_cpu.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/walks.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Op& op, const KernelRequest& request) : size_(request.outputs[0].shape.size()) {
    const TensorType result =
        request.outputs[0].with(elementwise_layout(request.inputs, request.outputs[0].shape));
    needs_.input_layouts = elementwise_input_layouts(request.inputs, result);
    needs_.output_layouts = {result.layout};
    needs_.strided_inputs = kAllSlots;
    const auto input = [&](std::size_t index) -> WalkedInput {
      const Region* view = request.view(index);
      return {view != nullptr ? request.inputs[index] : request.inputs[index].with(input_layout(index)),
              view};
    };
    std::vector<Link> links = links_of(op);
    // The unary loops take no strides, so a multiplication by 1 gathers each tile for them.
    if (links[0].kind == Link::Kind::unary && request.view(0) != nullptr)
      links.insert(links.begin(),
                   {.kind = Link::Kind::with_number, .binary = BinaryFunction::multiply, .number = 1});
    std::size_t last_input = 0;
    for (const Link& link : links) {
      Stage stage{.link = link};
      if (link.kind == Link::Kind::unary) {
        stage.unary = unary_loop(link.unary);
      } else {
        if (link.kind == Link::Kind::with_input) stage.input = ++last_input;
        const WalkedInput running = stages_.empty() ? input(0) : result;
        const WalkedInput other = stage.input > 0 ? input(stage.input) : result.with(Shape{});
        stage.binary = binary_loop(link.binary);
        stage.walk =
            link.reversed ? broadcast_walk(result, other, running) : broadcast_walk(result, running, other);
      }
      stages_.push_back(stage);
    }
  }

  void run(const KernelCall& call) const override {
    parallel_for(size_, kElementsPerTask / std::ssize(stages_), [&](int64_t begin, int64_t end) {
      if (stages_.size() == 1) return stages_[0].run(call, call.input(0), call.output(0), begin, end);
      for (; begin < end; begin += kTile) run_tile(call, begin, std::min(begin + kTile, end));
    });
  }

 private:
  static constexpr int64_t kTile = 1024;

  struct Stage {
    Link link;
    UnaryLoop unary = nullptr;
    BinaryLoop binary = nullptr;
    /// This is the index of the other operand, or 0 if that operand is the link's scalar.
    std::size_t input = 0;
    StridedWalk walk{};

    void run(const KernelCall& call, const float* from, float* to, int64_t begin, int64_t end) const {
      if (unary != nullptr) return unary(from, to, begin, end);
      const float* other = input > 0 ? call.input(input) : &link.number;
      binary(walk, link.reversed ? other : from, link.reversed ? from : other, to, begin, end);
    }
  };

  void run_tile(const KernelCall& call, int64_t begin, int64_t end) const {
    alignas(64) std::array<float, kTile> tile;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    // The loops index from the start of the whole array, so the tile's pointer is shifted to match.
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(tile.data()) - (begin * sizeof(float));
    auto* running = reinterpret_cast<float*>(start);  // NOLINT(performance-no-int-to-ptr)
    for (const Stage& stage : stages_) {
      stage.run(call, &stage == &stages_.front() ? call.input(0) : running,
                &stage == &stages_.back() ? call.output(0) : running, begin, end);
    }
  }

  int64_t size_;
  std::vector<Stage> stages_;
};

const bool registered = register_exact_kernels<OnCpu>() &&
                        register_kernel<CheckDomain, DomainKernel<OnCpu>>(Device::Kind::cpu) &&
                        register_kernel<Unary, ChainKernel>(Device::Kind::cpu) &&
                        register_kernel<Binary, ChainKernel>(Device::Kind::cpu) &&
                        register_kernel<BinaryWithNumber, ChainKernel>(Device::Kind::cpu) &&
                        register_kernel<Chain, ChainKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
