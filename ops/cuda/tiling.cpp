#include "ops/cuda/tiling.h"

#include <algorithm>
#include <bit>

namespace sluice::detail::cuda {
namespace {

constexpr int kFloatsInCacheLine = 32;
constexpr int kPacksInCacheLine = 8;
/// This many blocks fill the largest GPUs.
constexpr std::int64_t kEnoughBlocks = 1024;
/// With fewer terms than this, a thread spends longer on merging than on reading.
constexpr std::int64_t kFewestTerms = 4;
/// Up to this many terms per thread cost less than the second stage that a split reduction needs.
constexpr std::int64_t kMostTermsUncut = 16;

/// Returns the largest power of two that is at most `count`, clamped between 1 and `limit`.
int power_of_two_within(std::int64_t count, int limit) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<std::int64_t>(count, 1, limit))));
}

}  // namespace

Tiling plan_tiling(const TilingRequest& request) {
  // A tile needs this many outputs, if there are that many, for its reads to be whole cache lines.
  const int in_line = request.lanes == 1 ? kFloatsInCacheLine : kPacksInCacheLine;
  const int narrowest = request.across_outputs ? power_of_two_within((2 * request.outputs) - 1, in_line) : 1;
  const int deepest = request.method == FoldMethod::serial ? 1 : kThreads / narrowest;
  const int depth = power_of_two_within(request.terms / kFewestTerms, deepest);
  const int width = kThreads / depth;
  const std::int64_t tiles = divide_up(request.outputs, width);

  const std::int64_t terms_each = request.terms / depth;
  const std::int64_t parts = terms_each <= kMostTermsUncut
                                 ? 1
                                 : std::min({terms_each / kFewestTerms, divide_up(kEnoughBlocks, tiles),
                                             std::int64_t{request.max_parts}});
  return {.outputs = request.outputs,
          .terms = request.terms,
          .width = width,
          .depth = depth,
          .tiles = tiles,
          .parts = static_cast<int>(parts),
          .across_outputs = request.across_outputs,
          .lanes = request.lanes,
          .method = request.method};
}

}  // namespace sluice::detail::cuda
