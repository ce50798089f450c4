// The function is chosen at run time. All threads take the same branch, which costs little beside
// the memory traffic, and one program serves every function.
#pragma once

#include <cstdint>

#include "ops/core/strided.h"
#include "ops/cuda/pack.h"
#include "ops/elementwise/functions.h"

namespace sluice::detail::cuda {

template <typename Function, Function Candidate = Function{}, typename... Floats>
SLUICE_HOST_DEVICE float evaluate_chosen(Function function, Floats... operands) {
  if constexpr (Candidate != kLastFunction<Function>) {
    constexpr auto next = static_cast<Function>(static_cast<int>(Candidate) + 1);
    if (function != Candidate) return evaluate_chosen<Function, next>(function, operands...);
  }
  return evaluate<Candidate>(operands...);
}

struct MapUnary {
  UnaryFunction function;
  Packs packs;
  const float* x;
  float* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<kWide> pack = packs.read(x, index);
    for (int lane = 0; lane < kWide; ++lane) pack[lane] = evaluate_chosen(function, pack[lane]);
    packs.write(result, index, pack);
  }
};

struct MapWithNumber {
  BinaryFunction function;
  float number;
  bool number_first;
  Packs packs;
  const float* x;
  float* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<kWide> pack = packs.read(x, index);
    for (int lane = 0; lane < kWide; ++lane) {
      const float value = pack[lane];
      pack[lane] = evaluate_chosen(function, number_first ? number : value, number_first ? value : number);
    }
    packs.write(result, index, pack);
  }
};

/// For operands that lie in memory as the result does.
struct MapBinary {
  BinaryFunction function;
  Packs packs;
  const float* a;
  const float* b;
  float* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t index) const {
    Pack<kWide> left = packs.read(a, index);
    const Pack<kWide> right = packs.read(b, index);
    for (int lane = 0; lane < kWide; ++lane) left[lane] = evaluate_chosen(function, left[lane], right[lane]);
    packs.write(result, index, left);
  }
};

struct MapBroadcast {
  BinaryFunction function;
  StridedWalk walk;
  const float* a;
  const float* b;
  float* result;

  SLUICE_HOST_DEVICE void operator()(std::int64_t element) const {
    const StridedWalk::Offsets at = walk.at(element);
    result[element] = evaluate_chosen(function, a[at.first], b[at.second]);
  }
};

}  // namespace sluice::detail::cuda
