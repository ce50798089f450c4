// The fuser's tests share these functions of one float32 array (rows, columns). Each returns several results.
#pragma once

#include <sluice/sluice.h>

#include <functional>
#include <string>
#include <vector>

namespace sluice::testing {

struct NamedExpression {
  std::string name;
  std::function<std::vector<Array>(Array)> function;
  /// This is the relative error that rounding allows.
  double tolerance = 2e-5;
};

inline std::vector<NamedExpression> sample_expressions() {
  using Arrays = std::vector<Array>;
  const auto with_gradient = [](const Array& y, const Array& x) {
    return Arrays{y, grad(sum(y * y), {x})[0]};
  };
  const auto column = [](const Array& x) { return slice(x, 1, {0, 1}); };
  const auto row = [](const Array& x) { return slice(x, 0, {0, 1}); };
  return {
      {"RMSNorm",
       [=](const Array& x) {
         return with_gradient(x / sqrt(mean(x * x, {.axes = {1}, .keepdims = true}) + 1e-2) * row(x), x);
       }},
      {"tanh-GELU",
       [=](const Array& x) {
         return with_gradient(0.5 * x * (1 + tanh(0.8 * (x + (0.04 * power(x, 3))))), x);
       }},
      {"Dice loss",
       [=](const Array& x) {
         const Array p = sigmoid(x);
         const Array target = astype(x > 0.2, DType::float32);
         return with_gradient(1 - (2 * sum(p * target) / (sum(p) + sum(target) + 1)), x);
       }},
      {"a maximum of recomputed values",
       [=](const Array& x) { return with_gradient(max(gelu(x), {.axes = {1}}), x); }},
      {"a selection between broadcasts",
       [=](const Array& x) { return Arrays{where(x > row(x), exp(x) - column(x), erf(x) * row(x))}; }},
      {"sums of columns",
       [=](const Array& x) {
         return Arrays{sum(abs(x - column(x)), {.axes = {0}}), mean(cos(x), {.axes = {0}})};
       }},
      {"integers and masks",
       [](const Array& x) {
         const Array whole = astype(x * 64, DType::int64);
         return Arrays{astype((whole * whole) - floor_divide(whole, 7), DType::float32),
                       astype(logical_and(whole > 3, x < 0.5), DType::float32)};
       }},
      {"float64",
       [](const Array& x) {
         return Arrays{astype(sum(log1p(square(astype(x, DType::float64))), {.axes = {1}}), DType::float32)};
       }},
      {"bfloat16",
       [=](const Array& x) {
         const Array narrow = astype(x, DType::bfloat16);
         return Arrays{astype(silu(narrow) * narrow, DType::float32)};
       },
       2e-2},
  };
}

}  // namespace sluice::testing
