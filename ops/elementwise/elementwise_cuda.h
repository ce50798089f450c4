// The function is chosen at run time. All threads take the same branch, which costs little beside
// the memory traffic, and one program serves every function.
#pragma once

#include <cstdint>

#include "ops/cuda/pack.h"
#include "ops/elementwise/functions.h"
#include "ops/kernel/strided.h"

namespace sluice::detail::cuda {

/// Evaluates a chain of at most `Links` links. Each work item computes one pack of the result.
template <int Links, int Lanes>
struct MapChain {
  struct Input {
    Elements elements;
    /// The input has the same memory order as the result, so the strided walk is not needed.
    bool dense;
    StridedWalk walk;
  };

  PacksOf<Lanes> packs;
  int count;
  Fixed<Link, Links> links;
  Fixed<Input, Links + 1> inputs;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<Lanes> running = read(inputs[0], index);
    for (int i = 0, last_input = 0; i < count; ++i) {
      const Link link = links[i];
      const Pack<Lanes> others =
          link.kind == Link::Kind::with_input ? read(inputs[++last_input], index) : Pack<Lanes>{};
      SLUICE_UNROLL
      for (int lane = 0; lane < Lanes; ++lane) {
        const float own = running[lane];
        const float other = link.kind == Link::Kind::with_input ? others[lane] : link.number;
        running[lane] = link.kind == Link::Kind::unary
                            ? evaluate(link.unary, own)
                            : evaluate(link.binary, link.reversed ? other : own, link.reversed ? own : other);
      }
    }
    packs.write(result, index, running);
  }

 private:
  [[nodiscard]] SLUICE_HOST_DEVICE Pack<Lanes> read(const Input& input, std::int64_t index) const {
    if (input.dense) return packs.read(input.elements, index);
    Pack<Lanes> pack{};
    SLUICE_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) {
      if ((index * Lanes) + lane >= packs.size) continue;
      const std::int64_t at = input.walk.at((index * Lanes) + lane).first;
      pack[lane] = input.elements.visit([&](const auto* from) { return widen(from[at]); });
    }
    return pack;
  }
};

}  // namespace sluice::detail::cuda
