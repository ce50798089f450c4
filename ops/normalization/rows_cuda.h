// Each program here reduces a row, and then uses the reduced value to write every element of the row.
#pragma once

#include <cfloat>
#include <cmath>

#include "ops/cuda/fold.h"
#include "ops/cuda/pack.h"

namespace sluice::detail::cuda {

/// Reads the rows of a matrix for a reduction. Each term is a pack of `Lanes` columns.
template <int Lanes>
struct Rows {
  std::int64_t length;
  Elements values;

  /// Calls `use(element, pack)` for each term, where `element` is the array offset of the pack.
  template <typename Use>
  SLUICE_HOST_DEVICE void visit(std::int64_t row, const Terms& terms, const Use& use) const {
    const auto element_of = [&](std::int64_t term) { return (row * length) + (term * Lanes); };
    values.visit([&](const auto* typed) {
      terms.visit([&](std::int64_t term) { return load<Lanes>(typed + element_of(term)); },
                  [&](std::int64_t term, const Pack<Lanes>& pack) { use(element_of(term), pack); });
    });
  }

  /// Calls `use(value)` for every value of every term.
  template <typename Use>
  SLUICE_HOST_DEVICE void visit_values(std::int64_t row, const Terms& terms, const Use& use) const {
    visit(row, terms, [&](std::int64_t /*element*/, const Pack<Lanes>& pack) {
      for (int lane = 0; lane < Lanes; ++lane) use(pack[lane]);
    });
  }

  /// Writes `function(element, value)` to the same offsets in `result`.
  template <typename Function>
  SLUICE_HOST_DEVICE void map(std::int64_t row, const Terms& terms, const Elements& result,
                              const Function& function) const {
    visit(row, terms, [&](std::int64_t element, Pack<Lanes> pack) {
      for (int lane = 0; lane < Lanes; ++lane) pack[lane] = function(element + lane, pack[lane]);
      store(result + element, pack);
    });
  }
};

/// Holds a running maximum and the sum of exp(x − peak), as in online softmax.
struct Exponentials {
  float peak;
  float sum;

  template <int Lanes>
  static SLUICE_HOST_DEVICE Exponentials of(const Rows<Lanes>& x, std::int64_t row, const Terms& terms) {
    // Starting from a finite peak makes −∞ add 0 rather than NaN, even if a thread sees only −∞.
    Exponentials total{-FLT_MAX, 0.0F};
    x.visit_values(row, terms, [&](float value) { total.peak = fmaxf(total.peak, value); });
    x.visit_values(row, terms, [&](float value) { total.sum += expf(value - total.peak); });
    return total;
  }
  static SLUICE_HOST_DEVICE Exponentials merge(Exponentials a, Exponentials b) {
    const float highest = fmaxf(a.peak, b.peak);
    return {highest, (a.sum * expf(a.peak - highest)) + (b.sum * expf(b.peak - highest))};
  }
};

template <int Lanes>
struct Softmax {
  using Value = Exponentials;

  Rows<Lanes> x;
  bool logarithm;
  Elements y;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t row, const Terms& terms) const {
    return Value::of(x, row, terms);
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, Value b) { return Value::merge(a, b); }
  SLUICE_HOST_DEVICE void finish(std::int64_t /*row*/, Value /*total*/) const {}
  SLUICE_HOST_DEVICE void spread(std::int64_t row, Value total, const Terms& terms) const {
    x.map(row, terms, y, [&](std::int64_t /*element*/, float value) {
      return logarithm ? (value - total.peak) - logf(total.sum) : expf(value - total.peak) / total.sum;
    });
  }
};

template <int Lanes>
struct Standardize {
  /// Partial results are merged by Chan's formula, which avoids cancellation when the mean is large.
  struct Value {
    float count;
    float mean;
    float squares;
    /// Sums the squares of the deviations times `kShrink`, for use when `squares` overflows.
    float shrunk_squares;
  };
  static constexpr float kShrink = 0x1p-80F;

  Rows<Lanes> x;
  float epsilon;
  Elements y;
  /// Without `gamma`, this gets each row's scale. With it, each row's mean and scale. It may be null.
  float* moments;
  const float* gamma = nullptr;
  const float* beta = nullptr;
  /// Otherwise the mean is taken as 0, as in RMS norm.
  bool centres = true;
  /// If these are given, x is first written as their sum.
  Elements augend{};
  Elements addend{};

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t row, const Terms& terms) const {
    if (addend.data != nullptr) {
      Rows<Lanes>{x.length, augend}.visit(row, terms, [&](std::int64_t element, Pack<Lanes> pack) {
        const Pack<Lanes> more = load<Lanes>(addend + element);
        for (int lane = 0; lane < Lanes; ++lane) pack[lane] += more[lane];
        store(x.values + element, pack);
      });
    }
    Value total{};
    x.visit_values(row, terms, [&](float value) {
      const float shrunk = value * kShrink;
      total = merge(total, centres ? Value{1, value, 0, 0} : Value{1, 0, value * value, shrunk * shrunk});
    });
    return total;
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, Value b) {
    const float share = b.count / (a.count + b.count);
    const float gap = b.mean - a.mean;
    const float shrunk_gap = gap * kShrink;
    return {a.count + b.count, a.mean + (gap * share), a.squares + b.squares + (a.count * share * gap * gap),
            a.shrunk_squares + b.shrunk_squares + (a.count * share * shrunk_gap * shrunk_gap)};
  }
  [[nodiscard]] SLUICE_HOST_DEVICE float scale_of(Value total) const {
    if (total.squares > FLT_MAX) return kShrink / sqrtf(total.shrunk_squares / total.count);
    return 1 / sqrtf((total.squares / total.count) + epsilon);
  }
  SLUICE_HOST_DEVICE void finish(std::int64_t row, Value total) const {
    if (moments == nullptr) return;
    if (gamma != nullptr) moments[2 * row] = total.mean;
    moments[gamma != nullptr ? (2 * row) + 1 : row] = scale_of(total);
  }
  SLUICE_HOST_DEVICE void spread(std::int64_t row, Value total, const Terms& terms) const {
    const float scale = scale_of(total);
    x.visit(row, terms, [&](std::int64_t element, Pack<Lanes> pack) {
      for (int lane = 0; lane < Lanes; ++lane) pack[lane] = (pack[lane] - total.mean) * scale;
      if (gamma != nullptr) {
        const Pack<Lanes> factors = load<Lanes>(gamma + (element - (row * x.length)));
        const Pack<Lanes> shifts = load<Lanes>(beta + (element - (row * x.length)));
        for (int lane = 0; lane < Lanes; ++lane) pack[lane] = (pack[lane] * factors[lane]) + shifts[lane];
      }
      store(y + element, pack);
    });
  }
};

/// Computes the gradient of the softmax if `moments` is null, and otherwise that of `Standardize`.
template <int Lanes>
struct RowGradient {
  /// Holds the sums of dy and of dy·y.
  struct Value {
    float plain;
    float along;
  };

  Rows<Lanes> dy;
  /// This is the function's result. With `gamma` it is the input instead, which is standardised again.
  Elements saved;
  const float* moments;
  Elements dx;
  const float* gamma = nullptr;
  bool centres = true;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t row, const Terms& terms) const {
    Value total{};
    visit(row, terms, [&](std::int64_t /*element*/, const Pack<Lanes>& slopes, const Pack<Lanes>& y) {
      for (int lane = 0; lane < Lanes; ++lane) total = merge(total, {slopes[lane], slopes[lane] * y[lane]});
    });
    return total;
  }
  static SLUICE_HOST_DEVICE Value merge(Value a, Value b) { return {a.plain + b.plain, a.along + b.along}; }
  SLUICE_HOST_DEVICE void finish(std::int64_t /*row*/, Value /*total*/) const {}
  SLUICE_HOST_DEVICE void spread(std::int64_t row, Value total, const Terms& terms) const {
    const float share = 1 / static_cast<float>(dy.length);
    const float plain = centres ? total.plain : 0;
    const float scale = moments == nullptr ? 0 : moments[gamma != nullptr ? (2 * row) + 1 : row];
    visit(row, terms, [&](std::int64_t element, Pack<Lanes> slopes, const Pack<Lanes>& y) {
      for (int lane = 0; lane < Lanes; ++lane) {
        slopes[lane] = moments == nullptr
                           ? y[lane] * (slopes[lane] - total.along)
                           : (slopes[lane] - ((plain + (y[lane] * total.along)) * share)) * scale;
      }
      store(dx + element, slopes);
    });
  }

 private:
  template <typename Use>
  SLUICE_HOST_DEVICE void visit(std::int64_t row, const Terms& terms, const Use& use) const {
    dy.visit(row, terms, [&](std::int64_t element, Pack<Lanes> slopes) {
      Pack<Lanes> y = load<Lanes>(saved + element);
      if (gamma != nullptr) {
        const Pack<Lanes> factors = load<Lanes>(gamma + (element - (row * dy.length)));
        for (int lane = 0; lane < Lanes; ++lane) {
          slopes[lane] *= factors[lane];
          y[lane] = (y[lane] - moments[2 * row]) * moments[(2 * row) + 1];
        }
      }
      use(element, slopes, y);
    });
  }
};

/// Returns the tiling for `rows` rows, each of which is reduced and then written elementwise.
inline Tiling tile_rows(std::int64_t rows, std::int64_t length, FoldMethod method) {
  const int lanes = lanes_for(method, length, kWide);
  return plan_tiling({.outputs = rows,
                      .terms = length / lanes,
                      .across_outputs = false,
                      .lanes = lanes,
                      .max_parts = kMaxSpreadParts,
                      .method = method});
}

/// Calls `use` with the `Rows` view that a tiling from `tile_rows` reads.
template <typename Use>
void with_rows(const Tiling& tiling, const Elements& values, const Use& use) {
  tiling.lanes == 1 ? use(Rows<1>{tiling.terms, values}) : use(Rows<kWide>{tiling.terms * kWide, values});
}

}  // namespace sluice::detail::cuda
