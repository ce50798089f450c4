// These are the activation functions.
#pragma once

#include <sluice/ops/elementwise.h>

namespace sluice {

/// Returns max(x, 0). NaN stays NaN.
Array relu(const Array& x, Where where = Where::current());
/// Returns x where it is positive, and slope·x elsewhere.
Array leaky_relu(const Array& x, double slope = 0.01, Where where = Where::current());
/// Works like `leaky_relu` with learnable slopes: a single slope, or one for each channel of x (N, C, ...).
Array prelu(const Array& x, const Array& slopes, Where where = Where::current());
/// Returns x where it is positive, and alpha·(eˣ − 1) elsewhere.
Array elu(const Array& x, double alpha = 1, Where where = Where::current());
/// Returns x times the normal CDF of x. This is the exact GELU, not the tanh approximation.
Array gelu(const Array& x, Where where = Where::current());
/// Returns x/2·(1 + tanh(sqrt(2/π)·(x + 0.044715·x³))), the GELU of GPT-2.
Array gelu_tanh(const Array& x, Where where = Where::current());
/// Returns silu(gate)·x, and saves only its operands for the gradient.
Array swiglu(const Array& gate, const Array& x, Where where = Where::current());
/// Returns 1 / (1 + e⁻ˣ).
Array sigmoid(const Array& x, Where where = Where::current());
/// Returns x·sigmoid(x).
Array silu(const Array& x, Where where = Where::current());
/// Returns log(1 + eˣ).
Array softplus(const Array& x, Where where = Where::current());
/// Returns clip(x / 6 + 1/2, 0, 1).
Array hard_sigmoid(const Array& x, Where where = Where::current());
/// Returns x·hard_sigmoid(x).
Array hard_swish(const Array& x, Where where = Where::current());

/// Returns eˣ divided by its sum along `axis`.
Array softmax(const Array& x, int axis = -1, Where where = Where::current());
/// Returns the logarithm of `softmax`, and stays accurate where that is tiny.
Array log_softmax(const Array& x, int axis = -1, Where where = Where::current());

}  // namespace sluice
