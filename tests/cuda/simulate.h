// Runs an operator's GPU kernel, unchanged, on the simulated grid.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

using Values = std::vector<double>;

/// The values are in row-major order, whatever layout the type says that they have in memory.
struct Tensor {
  TensorType type;
  Values values;

  [[nodiscard]] double operator[](std::int64_t index) const {
    return values.at(static_cast<std::size_t>(index));
  }
  [[nodiscard]] double& operator[](std::int64_t index) { return values.at(static_cast<std::size_t>(index)); }
  [[nodiscard]] std::int64_t size() const { return type.shape.size(); }
  [[nodiscard]] Tensor in(Layout layout) const { return {type.with(layout), values}; }
  /// With its values rounded to that type.
  [[nodiscard]] Tensor as(DType dtype) const;
};

Tensor tensor(const Shape& shape, Values values, DType dtype = DType::float32);
Tensor filled(const Shape& shape, double value = 0);
/// float32 values drawn from [low, high). Each call draws new ones.
Tensor noise(const Shape& shape, double low = -1, double high = 1);
/// Whole numbers below `count`, so that there are ties.
Tensor whole_noise(const Shape& shape, int count, DType dtype = DType::float32);

struct Outcome {
  std::vector<Tensor> outputs;
  int launches = 0;
  /// The inputs that the kernel wanted in another layout than they had.
  int conversions = 0;
  /// The explanation of the fault, if one was raised.
  std::string fault;
};

/// Also checks what every kernel owes: it stays inside its outputs and its workspace, and gives the
/// same bits in either order of threads and in place wherever the operator allows that.
Outcome simulate(const Op& op, const std::vector<Tensor>& inputs);

/// Fails unless the two differ by at most tolerance·(1 + |expected|), or are both NaN, everywhere.
void check_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);

/// The indices of an element of a row-major array, and the reverse. In the reverse, the last
/// indices are used, and an axis of size 1 is broadcast.
std::vector<std::int64_t> indices_of(std::int64_t element, const Shape& shape);
std::int64_t element_at(const std::vector<std::int64_t>& indices, const Shape& shape);

}  // namespace sluice::detail::cuda
