#pragma once

#include <sluice/array.h>

namespace sluice {

/// The product of an (M, K) and a (K, N) matrix.
Array matmul(const Array& a, const Array& b, Where where = Where::current());

/// x·weightᵀ + bias, for x (N, inputs), weight (outputs, inputs) and bias (outputs), if defined.
Array linear(const Array& x, const Array& weight, const Array& bias = {}, Where where = Where::current());

}  // namespace sluice
