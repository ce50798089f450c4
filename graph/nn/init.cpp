#include <sluice/autograd.h>
#include <sluice/nn/freeze.h>
#include <sluice/nn/init.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/random.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::nn {
namespace {

using detail::require;

/// An `Initializer` is given only a shape, so this is how the standard ones learn the weight's precision.
thread_local DType initial_dtype = DType::float32;

class Initializing {
 public:
  explicit Initializing(const Array& weight)
      : before_(std::exchange(initial_dtype, promote_types(weight.dtype(), DType::float32))) {}
  ~Initializing() { initial_dtype = before_; }
  Initializing(const Initializing&) = delete;
  Initializing& operator=(const Initializing&) = delete;

 private:
  DType before_;
};

bool is_weight(const Parameter& parameter) {
  const std::string own_name = parameter.name.substr(parameter.name.rfind('.') + 1);
  return parameter.value.rank() >= 2 && parameter.options.trainable && !is_frozen(parameter.value) &&
         own_name != "bias" && own_name != "beta" && own_name != "gamma";
}

void check_scale(const char* call, const char* name, double value, Where where) {
  detail::checked_call(call, where, [&] {
    require(std::isfinite(value) && value >= 0, "the {} must be finite and not negative, but is {}", name,
            value);
  });
}

void check_is_matrix(const Shape& shape) {
  require(shape.rank() >= 2, "the initialiser needs a weight of two or more axes, but got {}", shape);
}

double fan_of(const Shape& shape, init::Fan fan) {
  check_is_matrix(shape);
  if (shape.size() == 0) return 1;
  const double in = static_cast<double>(shape.size()) / static_cast<double>(shape[0]);
  const double out = static_cast<double>(shape.size()) / static_cast<double>(shape[1]);
  if (fan == init::Fan::average) return (in + out) / 2;
  return fan == init::Fan::in ? in : out;
}

/// Applies the Gram-Schmidt process to consecutive vectors of `length` elements.
void make_orthonormal(std::vector<double>& vectors, std::size_t length) {
  double* const end = vectors.data() + vectors.size();
  for (double* next = vectors.data(); next != end; next += length) {
    for (const double* done = vectors.data(); done != next; done += length) {
      const double along = std::transform_reduce(done, done + length, next, 0.0);
      for (std::size_t i = 0; i < length; ++i) next[i] -= along * done[i];
    }
    const double norm = std::sqrt(std::transform_reduce(next, next + length, next, 0.0));
    for (std::size_t i = 0; i < length; ++i) next[i] /= norm;
  }
}

}  // namespace

void initialize(const Module& module, const Initializer& initializer, Where where) {
  const detail::Attribution attribution(where);
  const NoGrad constant;
  detail::checked_call("initialize", where, [&] {
    require(detail::active_recorder() == nullptr, "call it outside the compiled function");
    require(initializer != nullptr, "the initialiser is empty");
    for (Parameter& each : module.parameters()) {
      if (!is_weight(each)) continue;
      const Initializing scope(each.value);
      const Array values = initializer(each.value.shape());
      require(values.shape() == each.value.shape(), "{:?} is {}, but the initialiser made {}", each.name,
              each.value.shape(), values.shape());
      each.value.assign(values);
    }
  });
}

namespace init {

Initializer constant(double value) {
  return [value](const Shape& shape) { return full(shape, value, {initial_dtype}); };
}

Initializer uniform(double low, double high, Where where) {
  detail::checked_call("uniform", where, [&] {
    require(std::isfinite(high - low) && low <= high, "needs finite bounds in order, but got {} and {}", low,
            high);
  });
  return [low, high](const Shape& shape) { return sluice::uniform(low, high, shape, {initial_dtype}); };
}

Initializer normal(double deviation, Where where) {
  check_scale("normal", "deviation", deviation, where);
  return [deviation](const Shape& shape) { return randn(shape, {initial_dtype}) * deviation; };
}

Initializer xavier(const XavierOptions& options, Where where) {
  check_scale("xavier", "magnitude", options.magnitude, where);
  return [options](const Shape& shape) {
    const double scale = std::sqrt(options.magnitude / fan_of(shape, options.fan));
    return (options.distribution == Distribution::uniform ? uniform(-scale, scale) : normal(scale))(shape);
  };
}

Initializer kaiming(const KaimingOptions& options, Where where) {
  check_scale("kaiming", "slope", options.slope, where);
  // A uniform draw's variance is a third of its bound's square.
  const double numerator = options.distribution == Distribution::uniform ? 6 : 2;
  return xavier({.distribution = options.distribution,
                 .fan = options.fan,
                 .magnitude = numerator / (1 + (options.slope * options.slope))});
}

Initializer msra() { return kaiming({.fan = Fan::average, .slope = 0.25}); }

Initializer orthogonal(double gain, Where where) {
  check_scale("orthogonal", "gain", gain, where);
  return [gain](const Shape& shape) {
    check_is_matrix(shape);
    if (shape.size() == 0) return zeros(shape, {initial_dtype});
    std::vector<double> values = randn(shape, {initial_dtype}).to_vector<double>();
    const auto rows = static_cast<std::size_t>(shape[0]);
    const std::size_t columns = values.size() / rows;
    std::vector<double> vectors = values;
    make_orthonormal(vectors, std::max(rows, columns));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t source = rows <= columns ? i : (i % columns * rows) + (i / columns);
      values[i] = gain * vectors[source];
    }
    return astype(array(values, shape), initial_dtype);
  };
}

}  // namespace init
}  // namespace sluice::nn
