#pragma once

#include <cstdint>

#include "ops/cuda/fold.h"
#include "ops/cuda/pack.h"
#include "ops/kernel/elements.h"
#include "ops/kernel/strided.h"
#include "ops/reduction/maximum.h"

namespace sluice::detail::cuda {

/// Views an array as the terms of each output. `T` is float, double, or int64 for all other dtypes.
template <typename T>
struct ReducedArray {
  StridedWalk kept;
  StridedWalk reduced;
  Elements x;
  /// If set, each term is a pack of floats, and `reduced` steps from one pack to the next.
  bool in_packs;

  /// Calls `use(place, value)` for each value in order. `place` is its index among the output's values.
  template <typename Use>
  SLUICE_HOST_DEVICE void visit(std::int64_t output, const Terms& terms, const Use& use) const {
    if (terms.end == 0) return;
    const std::int64_t start = kept.at(output).first;
    if constexpr (std::is_same_v<T, float>) {
      if (in_packs) {
        return terms.visit(
            [&](std::int64_t term) { return load<kWide>(x.as<T>() + start + reduced.at(term).first); },
            [&](std::int64_t term, const Pack<kWide>& pack) {
              for (int lane = 0; lane < kWide; ++lane) use((term * kWide) + lane, pack[lane]);
            });
      }
    }
    terms.visit(
        [&](std::int64_t term) {
          const std::int64_t at = start + reduced.at(term).first;
          return std::is_integral_v<T> ? x.get<T>(at) : x.as<T>()[at];
        },
        use);
  }
};

template <typename T, bool Multiplies>
struct Total {
  /// Integers are accumulated unsigned, so that overflow wraps around.
  using Value = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

  ReducedArray<T> array;
  Value divisor;
  T* result;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t output, const Terms& terms) const {
    Value total = Multiplies ? 1 : 0;
    array.visit(output, terms,
                [&](std::int64_t /*term*/, T value) { total = merge(total, static_cast<Value>(value)); });
    return total;
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, Value b) { return Multiplies ? a * b : a + b; }
  SLUICE_HOST_DEVICE void finish(std::int64_t output, Value total) const {
    result[output] = static_cast<T>(total / divisor);
  }
};

/// Sums floats when the outputs, rather than the terms, are contiguous in memory. Each output is a pack of
/// floats, and `kept` steps from one pack to the next.
struct ColumnSums {
  using Value = Pack<kWide>;

  StridedWalk kept;
  StridedWalk reduced;
  const float* x;
  float divisor;
  float* result;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t output, const Terms& terms) const {
    const float* start = x + kept.at(output).first;
    Value total{};
    terms.visit([&](std::int64_t term) { return load<kWide>(start + reduced.at(term).first); },
                [&](std::int64_t /*term*/, const Value& pack) { total = merge(total, pack); });
    return total;
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, const Value& b) {
    for (int lane = 0; lane < kWide; ++lane) a[lane] += b[lane];
    return a;
  }
  SLUICE_HOST_DEVICE void finish(std::int64_t output, Value total) const {
    for (int lane = 0; lane < kWide; ++lane) total[lane] /= divisor;
    store(result + (output * kWide), total);
  }
};

/// Computes `SumOfRows`. Each output is a pack of columns.
template <int Lanes>
struct RowSums {
  using Value = Pack<Lanes>;

  std::int64_t columns;
  Elements dy;
  Elements x;
  const float* moments;
  float* result;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t output, const Terms& rows) const {
    Value total{};
    const auto at = [&](std::int64_t row) { return (row * columns) + (output * Lanes); };
    dy.visit([&](const auto* slopes) {
      rows.visit([&](std::int64_t row) { return load<Lanes>(slopes + at(row)); },
                 [&](std::int64_t row, Value pack) {
                   if (moments != nullptr) {
                     const Value inputs = load<Lanes>(x + at(row));
                     for (int lane = 0; lane < Lanes; ++lane)
                       pack[lane] *= (inputs[lane] - moments[2 * row]) * moments[(2 * row) + 1];
                   }
                   total = merge(total, pack);
                 });
    });
    return total;
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, const Value& b) {
    for (int lane = 0; lane < Lanes; ++lane) a[lane] += b[lane];
    return a;
  }
  SLUICE_HOST_DEVICE void finish(std::int64_t output, const Value& total) const {
    store(result + (output * Lanes), total);
  }
};

/// Sums the squares of one array per output. The terms are packs, and the longest array sets their count.
struct SumSquares {
  using Value = float;
  static constexpr int kMostArrays = 128;
  struct Operand {
    Elements x;
    Packs packs;
  };

  Fixed<Operand, kMostArrays> arrays;
  float* result;

  [[nodiscard]] SLUICE_HOST_DEVICE float gather(std::int64_t output, Terms terms) const {
    const Operand array = arrays[static_cast<int>(output)];
    terms.end = array.packs.count();
    float sum = 0.0F;
    terms.visit([&](std::int64_t term) { return array.packs.read(array.x, term); },
                [&](std::int64_t /*term*/, const Pack<kWide>& pack) {
                  for (int lane = 0; lane < kWide; ++lane) sum += pack[lane] * pack[lane];
                });
    return sum;
  }
  static SLUICE_HOST_DEVICE float merge(float a, float b) { return a + b; }
  SLUICE_HOST_DEVICE void finish(std::int64_t output, float total) const { result[output] = total; }
};

/// Writes the maxima, their indices, or both, to whichever outputs are not null.
template <typename T>
struct FirstMaximum {
  struct Value {
    T maximum;
    std::int64_t place;
  };

  ReducedArray<T> array;
  Elements maxima;
  std::int64_t* places;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t output, const Terms& terms) const {
    Value best{T{}, -1};
    array.visit(output, terms, [&](std::int64_t place, T value) {
      if (best.place < 0 || beats(value, best.maximum)) best = {value, place};
    });
    return best;
  }

  static SLUICE_HOST_DEVICE Value merge(Value a, Value b) {
    const Value earlier = a.place < b.place ? a : b;
    const Value later = a.place < b.place ? b : a;
    return beats(later.maximum, earlier.maximum) ? later : earlier;
  }

  SLUICE_HOST_DEVICE void finish(std::int64_t output, Value best) const {
    if (maxima.data != nullptr) maxima.set(output, best.maximum);
    if (places != nullptr) places[output] = best.place;
  }
};

}  // namespace sluice::detail::cuda
