// Declares the weight initialisers. A weight has the shape (outputs, inputs, window...): its fan-in is inputs
// times the window's size, and its fan-out is outputs times the window's size. Creating an initialiser throws
// if a setting is out of range.
#pragma once

#include <sluice/nn/module.h>

#include <cstdint>
#include <functional>

namespace sluice::nn {

/// Makes an array of a shape, on the default device. Those in `init` make float64 when `initialize` calls
/// them for a float64 weight, and otherwise float32.
using Initializer = std::function<Array(const Shape& shape)>;

/// Overwrites the weights of `module` and of all below it: the parameters with two or more axes, except
/// those that are frozen, not trainable, or called "bias", "beta" or "gamma". Throws inside a compiled
/// function, or if the initialiser makes another shape.
void initialize(const Module& module, const Initializer& initializer, Where where = Where::current());

namespace init {

/// Selects the distribution that weights are drawn from.
enum class Distribution : std::uint8_t { uniform, normal };
/// Selects the fan-in, the fan-out or their mean.
enum class Fan : std::uint8_t { in, out, average };

/// Sets every weight to `value`.
Initializer constant(double value);
/// Draws uniformly from `low` to `high`.
Initializer uniform(double low = -0.07, double high = 0.07, Where where = Where::current());
/// Draws from a normal distribution with mean 0.
Initializer normal(double deviation = 0.01, Where where = Where::current());

struct XavierOptions {
  Distribution distribution = Distribution::uniform;
  Fan fan = Fan::average;
  double magnitude = 3;
};
/// As in MXNet, sqrt(magnitude / fan) is the uniform bound or the normal standard deviation.
Initializer xavier(const XavierOptions& options = {}, Where where = Where::current());

struct KaimingOptions {
  Distribution distribution = Distribution::normal;
  Fan fan = Fan::in;
  /// This is the activation's slope for negative inputs.
  double slope = 0;
};
/// Draws values with the variance 2 / ((1 + slope²)·fan).
Initializer kaiming(const KaimingOptions& options = {}, Where where = Where::current());
/// Returns `kaiming` with the settings of MXNet's `MSRAPrelu`: the average fan, and a slope of 0.25.
Initializer msra();

/// Makes a weight that, as a matrix with a row for each output, has orthogonal rows of length `gain`, or
/// orthogonal columns if there are fewer columns. It is computed on the host, so the initialiser blocks.
Initializer orthogonal(double gain = 1, Where where = Where::current());

}  // namespace init
}  // namespace sluice::nn
