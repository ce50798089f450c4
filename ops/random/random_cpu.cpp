#include "ops/cpu/runs.h"
#include "ops/cpu/vector_math.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/rounding.h"
#include "ops/random/philox.h"
#include "ops/random/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/random/random_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// This header must be included after the two Highway headers above.
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

/// Does what `random_block` does for floats, to the whole blocks from `begin` to `end`.
void random_floats(bool normal, std::uint64_t seed, std::uint64_t draw, int64_t begin, int64_t end,
                   float* out) {
  constexpr int64_t kBlocks = 32;
  // Every draw goes through full vectors, so its bits do not depend on where a thread's share starts.
  for (int64_t first = begin; first < end; first += kBlocks) {
    std::array<std::array<float, kBlocks>, 4> words;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t i = 0; i < kBlocks; ++i) {
      const RandomBits bits = philox(seed, first + i, draw);
      for (int word = 0; word < 4; ++word) words[word][i] = unit_float(bits.word[word]);
    }
    for (int pair = 0; normal && pair < 4; pair += 2) {
      std::array<float, kBlocks> radii;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      std::array<float, kBlocks>& angles = words[pair + 1];
#pragma omp simd
      for (int64_t i = 0; i < kBlocks; ++i) {
        radii[i] = std::sqrt(-2 * std::log(1 - words[pair][i]));
        words[pair][i] = radii[i] * std::cos(angles[i] *= static_cast<float>(kFullTurn));
      }
#pragma omp simd
      for (int64_t i = 0; i < kBlocks; ++i) angles[i] = radii[i] * std::sin(angles[i]);
    }
    for (int64_t i = 0; i < std::min(kBlocks, end - first); ++i) {
      for (int word = 0; word < 4; ++word) out[(4 * (first + i)) + word] = words[word][i];
    }
  }
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

HWY_EXPORT(random_floats);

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
      const std::int64_t whole = is_double_ ? begin : std::min(end, size_ / 4);
      HWY_DYNAMIC_DISPATCH(random_floats)(normal_, key[0], draw, begin, whole, call.output(0));
      for (std::int64_t block = whole; block < end; ++block) {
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

const bool random_registered = register_kernel<Random, RandomKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
#endif
