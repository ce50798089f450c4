// The function is chosen at run time. All threads take the same branch, which costs little beside
// the memory traffic, and one program serves every function.
#pragma once

#include <cstdint>

#include "ops/cuda/pack.h"
#include "ops/elementwise/functions.h"
#include "ops/kernel/strided.h"

namespace sluice::detail::cuda {

/// Evaluates one common function of floats. Each work item computes one pack of the result.
template <int Lanes>
struct MapCommon {
  struct Input {
    Elements elements;
    /// The input has the same memory order as the result, so the strided walk is not needed.
    bool dense;
    StridedWalk walk;
  };

  PacksOf<Lanes> packs;
  bool is_unary;
  UnaryFunction unary;
  BinaryFunction binary;
  /// An input with null data is the number.
  Fixed<Input, 2> inputs;
  float number;
  Elements result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<Lanes> running = read(inputs[0], index);
    const Pack<Lanes> others = read(inputs[1], index);
    SLUICE_UNROLL
    for (int lane = 0; lane < Lanes; ++lane)
      running[lane] = is_unary ? evaluate_common(unary, running[lane])
                               : evaluate_common(binary, running[lane], others[lane]);
    packs.write(result, index, running);
  }

 private:
  [[nodiscard]] SLUICE_HOST_DEVICE Pack<Lanes> read(const Input& input, std::int64_t index) const {
    if (input.dense) return packs.read(input.elements, index);
    Pack<Lanes> pack{};
    SLUICE_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) {
      pack[lane] = number;
      if (input.elements.data == nullptr || (index * Lanes) + lane >= packs.size) continue;
      const std::int64_t at = input.walk.at((index * Lanes) + lane).first;
      pack[lane] = input.elements.visit([&](const auto* from) { return widen(from[at]); });
    }
    return pack;
  }
};

}  // namespace sluice::detail::cuda
