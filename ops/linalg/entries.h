// These functors are the bodies of the loops that surround a `Solver`, on both devices.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/kernel/host_device.h"
#include "ops/kernel/kernel.h"
#include "ops/linalg/solver.h"

namespace sluice::detail {

template <typename T>
struct Matrices {
  T* data;
  MatrixStrides strides;

  SLUICE_HOST_DEVICE T& operator()(std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    return data[(matrix * strides.matrix) + (row * strides.row) + (column * strides.column)];
  }
};

/// Says for each matrix of a batch whether it has failed. Either list may be null.
struct MatrixStatus {
  int* is_not_finite = nullptr;
  /// Holds LAPACK's `info`.
  int* info = nullptr;

  /// A fault's value is the matrix's number times this, plus its `info`, which is 0 if it is not finite.
  static constexpr std::int64_t kInfos = 1 << 20;

  [[nodiscard]] SLUICE_HOST_DEVICE bool has_failed(std::int64_t matrix) const {
    return (is_not_finite != nullptr && is_not_finite[matrix] != 0) || (info != nullptr && info[matrix] != 0);
  }
};

struct ClearStatus {
  MatrixStatus status;

  SLUICE_HOST_DEVICE void operator()(std::int64_t matrix) const {
    status.is_not_finite[matrix] = status.info[matrix] = 0;
  }
};

struct ReportStatus {
  MatrixStatus status;
  /// If this is false, a matrix that is not finite passes, whatever its `info`.
  bool needs_finite;
  Fault* fault;

  SLUICE_HOST_DEVICE void operator()(std::int64_t matrix) const {
    if (!status.has_failed(matrix)) return;
    const bool is_finite = status.is_not_finite == nullptr || status.is_not_finite[matrix] == 0;
    if ((!is_finite && !needs_finite) || fault->raised != 0) return;
    const int info = is_finite ? status.info[matrix] : 0;
    const std::int64_t shown = info < 0 || info >= MatrixStatus::kInfos ? MatrixStatus::kInfos - 1 : info;
    // GPU threads may race to report. Each store is atomic, so the value is that of one failed matrix.
    fault->value = static_cast<double>((matrix * MatrixStatus::kInfos) + shown);
    fault->raised = 1;
  }
};

/// Copies an entry for a factorization. LAPACK may not end on values that are not finite, so they become 0.
template <typename T>
struct LoadEntry {
  Matrices<const T> from;
  Matrices<T> to;
  bool mirrors_lower;
  int* is_not_finite;

  SLUICE_HOST_DEVICE void operator()(std::int64_t matrix, std::int64_t i, std::int64_t j) const {
    const T value = mirrors_lower && j > i ? from(matrix, j, i) : from(matrix, i, j);
    const bool is_finite = std::isfinite(value);
    if (!is_finite) is_not_finite[matrix] = 1;
    to(matrix, i, j) = is_finite ? value : 0;
  }
};

enum class MatrixPart : std::uint8_t { whole, lower, upper, identity };

/// Copies an entry within `part`, and writes 0 outside it. All the entries of a failed matrix become NaN,
/// because a GPU cannot stop the work that is queued behind.
template <typename T>
struct StoreEntry {
  Matrices<const T> from;
  Matrices<T> to;
  MatrixPart part = MatrixPart::whole;
  MatrixStatus status{};

  SLUICE_HOST_DEVICE void operator()(std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    T& entry = to(matrix, row, column);
    if (status.has_failed(matrix))
      entry = static_cast<T>(NAN);
    else if (part == MatrixPart::identity)
      entry = row == column ? 1 : 0;
    else if ((part == MatrixPart::lower && column > row) || (part == MatrixPart::upper && column < row))
      entry = 0;
    else
      entry = from(matrix, row, column);
  }
};

/// Sets `info` to the place of the first 0 on the diagonal, counted from 1, as LAPACK's `trtrs` does.
template <typename T>
struct FindZeroPivot {
  Matrices<const T> a;
  int size;
  int* info;

  SLUICE_HOST_DEVICE void operator()(std::int64_t matrix) const {
    int found = 0;
    for (int i = size; i > 0; --i) found = a(matrix, i - 1, i - 1) == 0 ? i : found;
    info[matrix] = found;
  }
};

/// Keeps the exponent apart, so that only a result that is out of range overflows.
template <typename T>
struct MultiplyPivots {
  Matrices<const T> factors;
  const int* pivots;
  int size;
  bool logarithm;
  T* result;
  T* sign;

  SLUICE_HOST_DEVICE void operator()(std::int64_t matrix) const {
    constexpr double kLogOfTwo = 0.6931471805599453;
    double mantissa = 1;
    int exponent = 0;
    for (int i = 0; i < size; ++i) {
      int own = 0;
      int carried = 0;
      const double pivot = std::frexp(static_cast<double>(factors(matrix, i, i)), &own);
      mantissa = std::frexp(mantissa * (pivots[(matrix * size) + i] == i + 1 ? pivot : -pivot), &carried);
      exponent += own + carried;
    }
    if (mantissa == 0) mantissa = 0;  // It may be −0.
    sign[matrix] = static_cast<T>(mantissa > 0 ? 1 : (mantissa < 0 ? -1 : mantissa));
    // Doubling keeps the logarithm of 1 exact.
    result[matrix] =
        static_cast<T>(logarithm ? std::log(2 * std::fabs(mantissa)) + ((exponent - 1) * kLogOfTwo)
                                 : std::ldexp(mantissa, exponent));
  }
};

}  // namespace sluice::detail
