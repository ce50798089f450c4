#include "tests/ops/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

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

Tensor map(Tensor x, double (*function)(double)) {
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

/// Images with a border of `filler`.
Tensor pad(const Tensor& x, Size2 padding, double filler) {
  const int64_t rows = x.shape[2];
  const int64_t columns = x.shape[3];
  Tensor padded(Shape{x.shape[0], x.shape[1], rows + (2 * padding.height), columns + (2 * padding.width)});
  std::ranges::fill(padded.values, filler);
  for (int64_t plane = 0; plane < x.shape[0] * x.shape[1]; ++plane) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t to =
          (((plane * padded.shape[2]) + row + padding.height) * padded.shape[3]) + padding.width;
      std::copy_n(&x.values[((plane * rows) + row) * columns], columns, &padded.values[to]);
    }
  }
  return padded;
}

Tensor pool(const Tensor& images, const Pool2dOptions& options, double filler,
            double (*function)(const Values&)) {
  const Tensor x = pad(images, options.padding, filler);
  const Size2 window = options.window;
  const Size2 stride = options.stride.value_or(window);
  const int64_t rows = x.shape[2];
  const int64_t columns = x.shape[3];
  Tensor y(Shape{x.shape[0], x.shape[1], ((rows - window.height) / stride.height) + 1,
                 ((columns - window.width) / stride.width) + 1});
  auto out = y.values.begin();
  Values inside;
  for (int64_t plane = 0; plane < x.shape[0] * x.shape[1]; ++plane) {
    for (int64_t top = 0; top + window.height <= rows; top += stride.height) {
      for (int64_t left = 0; left + window.width <= columns; left += stride.width) {
        inside.clear();
        for (int64_t row = top; row < top + window.height; ++row) {
          std::copy_n(&x.values[(((plane * rows) + row) * columns) + left], window.width,
                      std::back_inserter(inside));
        }
        *out++ = function(inside);
      }
    }
  }
  return y;
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) { return zip(a, b, std::plus()); }
Tensor operator-(const Tensor& a, const Tensor& b) { return zip(a, b, std::minus()); }
Tensor operator*(const Tensor& a, const Tensor& b) { return zip(a, b, std::multiplies()); }
Tensor operator/(const Tensor& a, const Tensor& b) { return zip(a, b, std::divides()); }
Tensor operator-(const Tensor& x) { return -1 * x; }

Tensor square(const Tensor& x) { return x * x; }
Tensor sqrt(const Tensor& x) { return map(x, std::sqrt); }
Tensor exp(const Tensor& x) { return map(x, std::exp); }
Tensor log(const Tensor& x) { return map(x, std::log); }
Tensor tanh(const Tensor& x) { return map(x, std::tanh); }
Tensor relu(const Tensor& x) {
  return map(x, [](double value) { return std::isnan(value) ? value : std::fmax(value, 0); });
}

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
  if (dtype == DType::float32) return x;
  return map(
      x, [](double value) { return std::isnan(value) ? 0 : std::clamp(std::trunc(value), -0x1p63, 0x1p63); });
}

Tensor sum(const Tensor& x, const ReduceOptions& options) { return reduce(x, options, total); }
Tensor mean(const Tensor& x, const ReduceOptions& options) { return reduce(x, options, average); }
Tensor max(const Tensor& x, const ReduceOptions& options) { return reduce(x, options, largest); }
Tensor argmax(const Tensor& x, int axis) { return reduce(x, {.axes = {axis}}, place_of_largest); }

Tensor matmul(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.shape[0];
  const int64_t depth = a.shape[1];
  const int64_t columns = b.shape[1];
  Tensor y(Shape{rows, columns});
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) {
        y.values[(i * columns) + j] += a.values[(i * depth) + k] * b.values[(k * columns) + j];
      }
    }
  }
  return y;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return sum(reshape(x, {x.shape[0], 1, x.shape[1]}) * weight, {.axes = {2}}) + bias;
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dOptions& options) {
  const Tensor padded = pad(x, options.padding, 0);
  const int64_t channels = x.shape[1];
  const int64_t height = padded.shape[2];
  const int64_t width = padded.shape[3];
  const int64_t filters = weight.shape[0];
  const int64_t window_height = weight.shape[2];
  const int64_t window_width = weight.shape[3];
  const int64_t rows = ((height - window_height) / options.stride.height) + 1;
  const int64_t columns = ((width - window_width) / options.stride.width) + 1;
  Tensor y(Shape{x.shape[0], filters, rows, columns});

  // Each weight adds a shifted copy of one channel to one plane of the result.
  const auto add = [&](double factor, const double* from, double* to) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        *to++ += factor * from[(row * options.stride.height * width) + (column * options.stride.width)];
      }
    }
  };
  for (int64_t n = 0; n < x.shape[0]; ++n) {
    auto factor = weight.values.begin();
    for (int64_t f = 0; f < filters; ++f) {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < window_height; ++i) {
          for (int64_t j = 0; j < window_width; ++j) {
            add(*factor++, &padded.values[(((((n * channels) + c) * height) + i) * width) + j],
                &y.values[((n * filters) + f) * rows * columns]);
          }
        }
      }
    }
  }
  return y;
}

Tensor max_pool2d(const Tensor& x, const Pool2dOptions& options) {
  return pool(x, options, -std::numeric_limits<double>::infinity(), largest);
}
Tensor avg_pool2d(const Tensor& x, const Pool2dOptions& options) { return pool(x, options, 0, average); }
Tensor global_avg_pool2d(const Tensor& x) { return mean(x, {.axes = {2, 3}, .keepdims = true}); }

Tensor batch_norm(const Tensor& x, const BatchNormState& state, const BatchNormOptions& options) {
  const Tensor rows =
      reshape(x, {x.shape[0], x.shape[1], Shape({x.shape.begin() + 2, x.shape.end()}).size()});
  const auto column = [](const Tensor& per_channel) { return reshape(per_channel, {-1, 1}); };
  const ReduceOptions batch{.axes = {0, 2}};
  const Tensor centred = rows - column(options.training ? mean(rows, batch) : state.running_mean);
  const Tensor variance = options.training ? mean(square(centred), batch) : state.running_variance;
  return reshape((centred * column(state.gamma / sqrt(variance + options.epsilon))) + column(state.beta),
                 x.shape);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  const Tensor shifted = logits - max(logits, {.axes = {1}, .keepdims = true});
  Tensor losses = log(sum(exp(shifted), {.axes = {1}}));
  for (int64_t row = 0; row < logits.shape[0]; ++row) {
    losses.values[row] -= shifted.values[(row * logits.shape[1]) + std::llround(labels.values[row])];
  }
  return mean(losses);
}

Tensor in_top_k(const Tensor& scores, const Tensor& labels, int k) {
  const int64_t classes = scores.shape[1];
  Tensor hits(labels.shape);
  for (int64_t row = 0; row < scores.shape[0]; ++row) {
    std::vector<int64_t> ranking(classes);
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::stable_sort(ranking, std::greater(),
                             [&](int64_t c) { return scores.values[(row * classes) + c]; });
    ranking.resize(std::min<int64_t>(k, classes));
    hits.values[row] = static_cast<double>(std::ranges::count(ranking, std::llround(labels.values[row])));
  }
  return hits;
}

}  // namespace sluice::reference
