// Every training step reads all of its gradients through this kernel, so it has vector loops of its own.
#include <algorithm>

#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/reduction/reduction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduction/squares_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must be included after the two Highway headers above.
#include <hwy/contrib/dot/dot-inl.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE {

float sum_squares(const float* x, std::size_t count) {
  return hwy::HWY_NAMESPACE::Dot::Compute<0>(hwy::HWY_NAMESPACE::ScalableTag<float>(), x, x, count);
}

}  // namespace sluice::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::detail {
namespace {

using std::int64_t;

HWY_EXPORT(sum_squares);

class SquaresKernel final : public Kernel {
 public:
  SquaresKernel(const SumsOfSquares& /*op*/, const KernelRequest& request) {
    for (std::size_t array = 0; array < request.inputs.size(); ++array) {
      const int64_t size = request.inputs[array].shape.size();
      for (int64_t begin = 0; begin < size; begin += kPiece)
        pieces_.push_back({.array = array, .begin = begin, .count = std::min(kPiece, size - begin)});
      needs_.input_layouts.push_back(request.inputs[array].layout);
    }
    needs_.workspace = pieces_.size() * sizeof(float);
  }

  void run(const KernelCall& call) const override {
    auto* sums = static_cast<float*>(call.workspace);
    parallel_for(std::ssize(pieces_), grain_for(kPiece), [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const auto& [array, begin, count] = pieces_[i];
        sums[i] = HWY_DYNAMIC_DISPATCH(sum_squares)(call.input(array) + begin, count);
      }
    });
    std::size_t piece = 0;
    for (std::size_t array = 0; array < call.inputs.size(); ++array) {
      double total = 0;
      for (; piece < pieces_.size() && pieces_[piece].array == array; ++piece) total += sums[piece];
      call.output(0)[array] = static_cast<float>(total);
    }
  }

 private:
  /// A piece is short enough to be summed accurately in float32.
  static constexpr int64_t kPiece = 8192;
  struct Piece {
    std::size_t array;
    int64_t begin;
    int64_t count;
  };

  std::vector<Piece> pieces_;
};

const bool squares_registered = register_kernel<SumsOfSquares, SquaresKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
#endif
