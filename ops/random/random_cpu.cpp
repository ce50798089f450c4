#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/rounding.h"
#include "ops/random/philox.h"
#include "ops/random/random.h"

namespace sluice::detail {
namespace {

class RandomKernel final : public Kernel {
 public:
  RandomKernel(const Random& op, const KernelRequest& request)
      : normal_(op.distribution == Distribution::normal),
        is_double_(request.outputs[0].dtype == DType::float64),
        size_(op.shape.size()),
        offset_(op.offset) {}

  void run(const KernelCall& call) const override {
    constexpr std::int64_t kBlocksPerTask = 1024;
    const auto* key = call.input<std::uint64_t>(0);
    const std::uint64_t draw = key[1] + static_cast<std::uint64_t>(offset_);
    parallel_for(divide_up(size_, 4), kBlocksPerTask, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t block = begin; block < end; ++block) {
        is_double_ ? random_block(normal_, key[0], draw, block, size_, call.output<double>(0))
                   : random_block(normal_, key[0], draw, block, size_, call.output(0));
      }
    });
  }

 private:
  bool normal_;
  bool is_double_;
  std::int64_t size_;
  std::int64_t offset_;
};

const bool registered = register_kernel<Random, RandomKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
