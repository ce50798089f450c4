// These operators multiply matrices.
#pragma once

#include <sluice/array.h>

#include <string_view>
#include <vector>

namespace sluice {

/// Multiplies (..., M, K) by (..., K, N), broadcasting the leading axes. A vector counts as one row on the
/// left, or one column on the right, and the result lacks that axis.
Array matmul(const Array& a, const Array& b, Where where = Where::current());

/// Returns x·weightᵀ + bias, for x (..., inputs), weight (outputs, inputs) and an optional bias (outputs).
Array linear(const Array& x, const Array& weight, const Array& bias = {}, Where where = Where::current());

/// Sums products as NumPy's `einsum` does, as in `einsum("bqd,bkd->bqk", {query, key})`. The operands are
/// multiplied from left to right, so put those that shrink each other first.
Array einsum(std::string_view equation, const std::vector<Array>& operands, Where where = Where::current());

}  // namespace sluice
