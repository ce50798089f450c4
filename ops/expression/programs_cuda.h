// These GPU programs run an expression over its loops, or reduce it. NVRTC compiles this header too.
//
// They take a `Code`, which is either generated for one expression or interprets any:
//
//     struct Code {
//       static constexpr int kLanes = ...;  // the adjacent steps of the loops that one call covers
//       using Totals = Fixed<..., ...>;     // the sums so far
//       void run(const FusedOperands&, std::int64_t step, Totals&) const;
//     };
#pragma once

#include <cstdint>

#include "ops/cuda/fold.h"
#include "ops/cuda/pack.h"
#include "ops/expression/term.h"

namespace sluice::detail::cuda {

inline constexpr int kMostLoops = 8;

struct FusedOperand {
  Elements elements;
  Fixed<std::int64_t, kMostLoops> strides;
};

struct FusedOperands {
  struct Sum {
    int output;
    double divisor;
  };

  /// The loops are listed from the innermost.
  int loops;
  Fixed<std::int64_t, kMostLoops> sizes;
  Fixed<FusedOperand, kMostFusedInputs> inputs;
  Fixed<FusedOperand, kMostFusedResults> outputs;
  /// These are as in `FusedLoops`.
  std::int64_t reduced;
  std::int64_t inner;
  int sum_count;
  Fixed<Sum, kMostFusedSums> sums;

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t offset(const FusedOperand& operand, std::int64_t step) const {
    std::int64_t total = 0;
    for (int loop = 0; loop < loops; step /= sizes[loop++])
      total += step % sizes[loop] * operand.strides[loop];
    return total;
  }
};

template <typename Code>
struct FusedMap {
  FusedOperands operands;
  Code code;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    typename Code::Totals none{};
    code.run(operands, item * Code::kLanes, none);
  }
};

/// With more than one lane, the reduced loops are the innermost.
template <typename Code>
struct FusedSums {
  using Value = typename Code::Totals;
  static constexpr int kCount = sizeof(Value) / sizeof(Value::items[0]);

  FusedOperands operands;
  Code code;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t output, const Terms& terms) const {
    Value totals{};
    const std::int64_t first = first_step(output);
    for (std::int64_t term = terms.first; term < terms.end; term += terms.step)
      code.run(operands, first + (term * Code::kLanes * operands.inner), totals);
    return totals;
  }

  static SLUICE_HOST_DEVICE Value merge(Value a, const Value& b) {
    SLUICE_UNROLL
    for (int i = 0; i < kCount; ++i) a[i] += b[i];
    return a;
  }

  SLUICE_HOST_DEVICE void finish(std::int64_t output, const Value& totals) const {
    SLUICE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (i >= operands.sum_count) continue;
      const FusedOperand& result = operands.outputs[operands.sums[i].output];
      result.elements.set(operands.offset(result, first_step(output)), totals[i] / operands.sums[i].divisor);
    }
  }

 private:
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t first_step(std::int64_t output) const {
    return (output / operands.inner * operands.reduced * operands.inner) + (output % operands.inner);
  }
};

// Generated code calls the rest of this file.

/// Holds the index of a step in each loop. `Index` has 32 bits where that is enough, as it divides much
/// faster.
template <typename Index, int Loops>
struct LoopIndices {
  SLUICE_HOST_DEVICE LoopIndices(const FusedOperands& operands, std::int64_t step) : at{} {
    auto rest = static_cast<Index>(step);
    SLUICE_UNROLL
    for (int loop = 0; loop < Loops; ++loop) {
      const auto size = static_cast<Index>(operands.sizes[loop]);
      at[loop] = loop + 1 < Loops ? rest % size : rest;
      rest /= size;
    }
  }

  /// `Moving` has a bit for each loop in which the operand's stride is not 0.
  template <unsigned Moving>
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t offset(const FusedOperand& operand) const {
    std::int64_t total = 0;
    SLUICE_UNROLL
    for (int loop = 0; loop < Loops; ++loop) {
      if (((Moving >> static_cast<unsigned>(loop)) & 1U) != 0)
        total += static_cast<std::int64_t>(at[loop]) * operand.strides[loop];
    }
    return total;
  }

  Fixed<Index, Loops> at;
};

/// A 16-bit float is held as a float, and a boolean as a byte.
template <typename T>
using Computed =
    std::conditional_t<sizeof(T) == 2, float, std::conditional_t<sizeof(T) == 1, std::uint8_t, T>>;

template <typename To, typename From>
SLUICE_HOST_DEVICE Computed<To> cast_to(From x) {
  return convert<Computed<To>>(convert<To>(x));
}

template <typename T>
SLUICE_HOST_DEVICE Computed<T> from_bits(std::uint64_t bits) {
  double number = 0;
  std::memcpy(&number, &bits, sizeof number);
  return cast_to<T>(number);
}

enum class LaneAccess : std::uint8_t { packed, repeated, strided };

template <typename T, int Lanes, LaneAccess Access>
SLUICE_HOST_DEVICE Fixed<Computed<T>, Lanes> read_lanes(const FusedOperand& operand, std::int64_t offset) {
  const T* first = operand.elements.as<const T>() + offset;
  Fixed<Computed<T>, Lanes> values{};
  StoredPack<Lanes, T> pack{};
  if constexpr (Access == LaneAccess::packed) pack = StoredPack<Lanes, T>::at(first);
  SLUICE_UNROLL
  for (int lane = 0; lane < Lanes; ++lane) {
    if constexpr (Access != LaneAccess::packed) {
      values[lane] =
          convert<Computed<T>>(first[Access == LaneAccess::strided ? lane * operand.strides[0] : 0]);
    } else if constexpr (sizeof(T) == 2) {
      values[lane] = pack[lane];
    } else {
      values[lane] = pack.words[lane];
    }
  }
  return values;
}

template <typename T, int Lanes, LaneAccess Access>
SLUICE_HOST_DEVICE void write_lanes(const FusedOperand& operand, std::int64_t offset,
                                    const Fixed<Computed<T>, Lanes>& values) {
  T* first = operand.elements.as<T>() + offset;
  if constexpr (Access != LaneAccess::packed) {
    SLUICE_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) first[lane * operand.strides[0]] = convert<T>(values[lane]);
  } else if constexpr (sizeof(T) == 2) {
    store(first, Pack<Lanes>{values});
  } else {
    StoredPack<Lanes, T> pack;
    SLUICE_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) pack.words[lane] = convert<T>(values[lane]);
    pack.store_at(first);
  }
}

}  // namespace sluice::detail::cuda
