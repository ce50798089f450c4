#include "ops/random/random_cuda.h"

#include "ops/core/kernel.h"
#include "ops/cuda/grid.h"
#include "ops/random/random.h"

namespace sluice::detail::cuda {
namespace {

class RandomKernel final : public Kernel {
 public:
  RandomKernel(const Random& op, const KernelRequest& /*request*/)
      : normal_(op.distribution == Distribution::normal),
        offset_(static_cast<std::uint64_t>(op.offset)),
        size_(op.shape.size()) {}

  void run(const KernelCall& call) const override {
    for_each(*call.stream, divide_up(size_, 4),
             DrawRandom{normal_, offset_, size_, call.input<std::int64_t>(0), call.output(0)});
  }

 private:
  bool normal_;
  std::uint64_t offset_;
  std::int64_t size_;
};

const bool registered = register_kernel<Random, RandomKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
