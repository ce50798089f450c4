#include "ops/random/random_cuda.h"

#include "ops/cuda/grid.h"
#include "ops/kernel/kernel.h"
#include "ops/random/random.h"

namespace sluice::detail::cuda {
namespace {

class RandomKernel final : public Kernel {
 public:
  RandomKernel(const Random& op, const KernelRequest& request)
      : normal_(op.distribution == Distribution::normal),
        is_double_(request.outputs[0].dtype == DType::float64),
        offset_(static_cast<std::uint64_t>(op.offset)),
        size_(op.shape.size()) {}

  void run(const KernelCall& call) const override { is_double_ ? run_in<double>(call) : run_in<float>(call); }

 private:
  template <typename T>
  void run_in(const KernelCall& call) const {
    for_each(*call.stream, divide_up(size_, 4),
             DrawRandom<T>{normal_, offset_, size_, call.input<std::int64_t>(0), call.output<T>(0)});
  }

  bool normal_;
  bool is_double_;
  std::uint64_t offset_;
  std::int64_t size_;
};

const bool random_registered = register_kernel<Random, RandomKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
