// The tests of linear algebra and Fourier transforms share these checks, which need no peer.
#pragma once

#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <functional>
#include <vector>

#include "tests/support/arrays.h"

namespace sluice::testing {

using Arrays = std::vector<Array>;
using OfArrays = std::function<Array(const Arrays&)>;

/// Skips a test if the CPU's module is missing, as it is in the bundle, unless the test runs on a real GPU.
struct Science {
  Science();

  /// Returns values in [−1, 1), which float32 holds exactly.
  Array draw(const Shape& shape, DType dtype = DType::float64) {
    return astype(generator.array(shape), dtype);
  }
  /// Compares the first and second derivatives with finite differences along a random direction, and the
  /// compiled results with the eager ones. The operands are float64.
  void check_derivatives(const OfArrays& function, const Arrays& operands, int orders = 2);

  Generator generator{5};
};

/// Returns the largest difference, over the largest expected magnitude if that is above 1. It is infinite if
/// the shapes differ or a value is NaN.
double gap(const Array& actual, const Array& expected);
inline double tolerance_of(DType dtype) { return dtype == DType::float64 ? 1e-12 : 1e-4; }
inline Array doubles(const std::vector<double>& values, const Shape& shape) { return array(values, shape); }

}  // namespace sluice::testing
