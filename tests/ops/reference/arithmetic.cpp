#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "tests/ops/reference/reference.h"

namespace sluice::reference {
namespace {

using std::int64_t;
using Values = std::vector<double>;

/// For each element of `whole`, the element of `part` that is broadcast to it.
std::vector<int64_t> sources(const Shape& part, const Shape& whole) {
  std::vector<int64_t> found{0};
  for (int axis = -whole.rank(); axis < 0; ++axis) {
    const int64_t own = -axis > part.rank() ? 1 : part[axis];
    const int64_t size = whole[axis];
    std::vector<int64_t> longer;
    longer.reserve(found.size() * size);
    for (const int64_t outer : found) {
      for (int64_t i = 0; i < size; ++i) longer.push_back((outer * own) + (own == 1 ? 0 : i));
    }
    found = std::move(longer);
  }
  return found;
}

template <typename Function>
Tensor map(Tensor x, Function function) {
  for (double& value : x.values) value = function(value);
  return x;
}

template <typename Function>
Tensor zip(const Tensor& a, const Tensor& b, Function function) {
  Shape shape = a.shape.rank() > b.shape.rank() ? a.shape : b.shape;
  for (int axis = -std::min(a.shape.rank(), b.shape.rank()); axis < 0; ++axis) {
    shape[axis] = a.shape[axis] == 1 ? b.shape[axis] : a.shape[axis];
  }
  Tensor result = broadcast_to(a, shape);
  std::ranges::transform(result.values, broadcast_to(b, shape).values, result.values.begin(), function);
  return result;
}

/// Hands `function` the values that go into each element of the result, in order.
Tensor reduce(const Tensor& x, const ReduceOptions& options, double (*function)(const Values&)) {
  Shape kept;
  Shape dropped;
  for (int axis = 0; axis < x.shape.rank(); ++axis) {
    const bool reduced = options.axes.empty() || std::ranges::count(options.axes, axis) > 0 ||
                         std::ranges::count(options.axes, axis - x.shape.rank()) > 0;
    kept.push_back(reduced ? 1 : x.shape[axis]);
    if (!reduced) dropped.push_back(x.shape[axis]);
  }
  std::vector<Values> groups(kept.size());
  const std::vector<int64_t> group_of = sources(kept, x.shape);
  for (std::size_t i = 0; i < group_of.size(); ++i) groups[group_of[i]].push_back(x.values[i]);
  Tensor result(options.keepdims ? kept : dropped);
  std::ranges::transform(groups, result.values.begin(), function);
  return result;
}

double total(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.0); }
double average(const Values& values) { return total(values) / static_cast<double>(values.size()); }

double place_of_largest(const Values& values) {
  const auto nan = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  return static_cast<double>((nan != values.end() ? nan : std::ranges::max_element(values)) - values.begin());
}
double largest(const Values& values) { return values[static_cast<std::size_t>(place_of_largest(values))]; }

double product(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies());
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) { return zip(a, b, std::plus()); }
Tensor operator-(const Tensor& a, const Tensor& b) { return zip(a, b, std::minus()); }
Tensor operator*(const Tensor& a, const Tensor& b) { return zip(a, b, std::multiplies()); }
Tensor operator/(const Tensor& a, const Tensor& b) { return zip(a, b, std::divides()); }
Tensor operator-(const Tensor& x) { return -1 * x; }

// clang-format off
Tensor sqrt(const Tensor& x) { return map(x, [](double v) { return std::sqrt(v); }); }
Tensor exp(const Tensor& x) { return map(x, [](double v) { return std::exp(v); }); }
Tensor expm1(const Tensor& x) { return map(x, [](double v) { return std::expm1(v); }); }
Tensor log(const Tensor& x) { return map(x, [](double v) { return std::log(v); }); }
Tensor log1p(const Tensor& x) { return map(x, [](double v) { return std::log1p(v); }); }
Tensor sin(const Tensor& x) { return map(x, [](double v) { return std::sin(v); }); }
Tensor cos(const Tensor& x) { return map(x, [](double v) { return std::cos(v); }); }
Tensor tan(const Tensor& x) { return map(x, [](double v) { return std::tan(v); }); }
Tensor arcsin(const Tensor& x) { return map(x, [](double v) { return std::asin(v); }); }
Tensor arccos(const Tensor& x) { return map(x, [](double v) { return std::acos(v); }); }
Tensor arctan(const Tensor& x) { return map(x, [](double v) { return std::atan(v); }); }
Tensor sinh(const Tensor& x) { return map(x, [](double v) { return std::sinh(v); }); }
Tensor cosh(const Tensor& x) { return map(x, [](double v) { return std::cosh(v); }); }
Tensor tanh(const Tensor& x) { return map(x, [](double v) { return std::tanh(v); }); }
Tensor erf(const Tensor& x) { return map(x, [](double v) { return std::erf(v); }); }
Tensor abs(const Tensor& x) { return map(x, [](double v) { return std::abs(v); }); }
Tensor floor(const Tensor& x) { return map(x, [](double v) { return std::floor(v); }); }
Tensor ceil(const Tensor& x) { return map(x, [](double v) { return std::ceil(v); }); }
Tensor round(const Tensor& x) { return map(x, [](double v) { return std::nearbyint(v); }); }
Tensor sign(const Tensor& x) { return map(x, [](double v) { return std::isnan(v) || v == 0 ? v : std::copysign(1, v); }); }
Tensor isnan(const Tensor& x) { return map(x, [](double v) { return std::isnan(v); }); }
Tensor isinf(const Tensor& x) { return map(x, [](double v) { return std::isinf(v); }); }
Tensor isfinite(const Tensor& x) { return map(x, [](double v) { return std::isfinite(v); }); }
Tensor logical_not(const Tensor& x) { return map(x, [](double v) { return v == 0; }); }
Tensor square(const Tensor& x) { return map(x, [](double v) { return v * v; }); }
Tensor relu(const Tensor& x) { return map(x, [](double v) { return std::isnan(v) ? v : std::fmax(v, 0); }); }
Tensor sigmoid(const Tensor& x) { return map(x, [](double v) { return 1 / (1 + std::exp(-v)); }); }
Tensor gelu_tanh(const Tensor& x) { return 0.5 * x * (1 + tanh(std::sqrt(2 / std::acos(-1.0)) * (x + (0.044715 * x * x * x)))); }
Tensor silu(const Tensor& x) { return map(x, [](double v) { return v / (1 + std::exp(-v)); }); }
Tensor gelu(const Tensor& x) { return map(x, [](double v) { return v * (1 + std::erf(v / std::numbers::sqrt2)) / 2; }); }
Tensor softplus(const Tensor& x) { return map(x, [](double v) { return std::log(1 + std::exp(v)); }); }
Tensor hard_sigmoid(const Tensor& x) { return map(x, [](double v) { return std::clamp((v + 3) / 6, 0.0, 1.0); }); }
Tensor hard_swish(const Tensor& x) { return map(x, [](double v) { return v * std::clamp((v + 3) / 6, 0.0, 1.0); }); }

Tensor operator==(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u == v; }); }
Tensor operator!=(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u != v; }); }
Tensor operator<(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u < v; }); }
Tensor operator<=(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u <= v; }); }
Tensor operator>(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u > v; }); }
Tensor operator>=(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u >= v; }); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u != 0 && v != 0; }); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u != 0 || v != 0; }); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return (u != 0) != (v != 0); }); }
Tensor power(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return std::pow(u, v); }); }
Tensor operator&(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return static_cast<double>(std::llround(u) & std::llround(v)); }); }
Tensor operator|(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return static_cast<double>(std::llround(u) | std::llround(v)); }); }
Tensor arctan2(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return std::atan2(u, v); }); }
Tensor floor_divide(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return std::floor(u / v); }); }
Tensor remainder(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return u - (v * std::floor(u / v)); }); }
Tensor maximum(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return std::isunordered(u, v) ? u + v : std::fmax(u, v); }); }
Tensor minimum(const Tensor& a, const Tensor& b) { return zip(a, b, [](double u, double v) { return std::isunordered(u, v) ? u + v : std::fmin(u, v); }); }
// clang-format on

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  Tensor result = condition + a + b;
  const auto spread = [&](const Tensor& x) { return broadcast_to(x, result.shape).values; };
  const Values conditions = spread(condition);
  const Values firsts = spread(a);
  const Values seconds = spread(b);
  for (std::size_t i = 0; i < firsts.size(); ++i)
    result.values[i] = conditions[i] != 0 ? firsts[i] : seconds[i];
  return result;
}

Tensor clip(const Tensor& x, const Tensor& low, const Tensor& high) {
  return where(x < low, low, where(x > high, high, x));
}
Tensor leaky_relu(const Tensor& x, double slope) { return where(x > 0, x, x * slope); }
Tensor prelu(const Tensor& x, const Tensor& slopes) {
  return where(x > 0, x, swapaxes(swapaxes(x, 1, -1) * slopes, 1, -1));
}
Tensor elu(const Tensor& x, double alpha) { return where(x > 0, x, alpha * expm1(x)); }
Tensor softmax(const Tensor& x, int axis) { return exp(log_softmax(x, axis)); }
Tensor log_softmax(const Tensor& x, int axis) { return x - logsumexp(x, {{axis}, true}); }

Tensor reshape(const Tensor& x, const Shape& shape) {
  Tensor result = x;
  result.shape = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == -1) result.shape[axis] = x.shape.size() / -shape.size();
  }
  return result;
}

Tensor flatten(const Tensor& x) {
  return reshape(x, {x.shape[0], std::accumulate(x.shape.begin() + 1, x.shape.end(), 1L, std::multiplies())});
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.shape == shape) return x;
  Tensor result(shape);
  std::ranges::transform(sources(x.shape, shape), result.values.begin(),
                         [&](int64_t source) { return x.values[source]; });
  return result;
}

Tensor astype(const Tensor& x, DType dtype) {
  if (is_floating(dtype)) return x;
  if (dtype == DType::boolean) return x != 0;
  return map(
      x, [](double value) { return std::isnan(value) ? 0 : std::clamp(std::trunc(value), -0x1p63, 0x1p63); });
}

Tensor sum(const Tensor& x, const ReduceOptions& options) { return reduce(x, options, total); }
Tensor mean(const Tensor& x, const ReduceOptions& options) { return reduce(x, options, average); }
Tensor max(const Tensor& x, const ReduceOptions& options) { return reduce(x, options, largest); }
Tensor argmax(const Tensor& x, int axis) { return reduce(x, {.axes = {axis}}, place_of_largest); }

Tensor argmin(const Tensor& x, int axis) { return argmax(-x, axis); }
Tensor prod(const Tensor& x, const ReduceOptions& options) { return reduce(x, options, product); }
Tensor min(const Tensor& x, const ReduceOptions& options) { return -max(-x, options); }
Tensor any(const Tensor& x, const ReduceOptions& options) { return sum(x != 0, options) > 0; }
Tensor all(const Tensor& x, const ReduceOptions& options) { return prod(x != 0, options); }

Tensor logsumexp(const Tensor& x, const ReduceOptions& options) {
  return reduce(x, options, [](const Values& values) {
    const double peak = values.empty() ? 0 : largest(values);
    double powers = 0;
    for (const double value : values) powers += std::exp(value - peak);
    return peak + std::log(powers);
  });
}

Tensor norm(const Tensor& x, const ReduceOptions& options) { return sqrt(sum(square(x), options)); }
Tensor normalize(const Tensor& x, int axis) { return x / norm(x, {{axis}, true}); }

Tensor var(const Tensor& x, const VarianceOptions& options) {
  const ReduceOptions over{options.axes, options.keepdims};
  return sum(square(x - mean(x, {options.axes, true})), over) / (sum(full_like(x, 1), over) - options.ddof);
}
Tensor stddev(const Tensor& x, const VarianceOptions& options) { return sqrt(var(x, options)); }

Tensor rsqrt(const Tensor& x) { return 1 / sqrt(x); }
Tensor log2(const Tensor& x) {
  return zip(x, 0, [](double u, double) { return std::log2(u); });
}
Tensor log10(const Tensor& x) {
  return zip(x, 0, [](double u, double) { return std::log10(u); });
}
Tensor lgamma(const Tensor& x) {
  return zip(x, 0, [](double u, double) {
    int sign = 0;
    return lgamma_r(u, &sign);
  });
}

}  // namespace sluice::reference
