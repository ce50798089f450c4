#pragma once

#include <cstdint>

#include "ops/core/op.h"

namespace sluice::detail {

enum class Reduction : std::uint8_t { sum, mean, max, prod };

/// (x) -> x reduced over `axes`. An empty sum is 0, an empty mean is NaN, and an empty max is an error. A
/// mean accepts only floating-point inputs. Sums and products of other dtypes are int64.
struct Reduce final : Op {
  Reduce(Reduction which, Slots over, bool keep) : reduction(which), axes(over), keepdims(keep) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.precision = reduction == Reduction::max ? Precision::as_given : Precision::full,
            .strided_inputs = slots(0)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  Reduction reduction;
  Slots axes;
  bool keepdims;
};

/// (x) -> the int64 index of the first NaN, or else of the first maximum, along the non-negative `axis`.
struct Argmax final : Op {
  explicit Argmax(int along) : axis(along) {}
  [[nodiscard]] std::string_view name() const override { return "argmax"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = 0, .strided_inputs = slots(0)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  int axis;
};

/// (x, ...) -> a float32 vector with each operand's sum of squares. The operands are float32, but on a GPU
/// fusion may leave them in 16 bits.
struct SumsOfSquares final : Op {
  static constexpr std::size_t kMostOperands = 128;

  [[nodiscard]] std::string_view name() const override { return "sums_of_squares"; }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = 0, .weight_gradient = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
};

/// (dy) -> the float32 sum over its first axis, which is a bias's gradient. (dy, x, moments) -> the same of
/// dy times the standardised x, which is a norm's gradient by gamma. Only a GPU has this operator, where
/// several share their launches beside the rest of the backward pass. Its operands may have any dtype that
/// fits a float.
struct SumOfRows final : Op {
  [[nodiscard]] std::string_view name() const override { return "sum_of_rows"; }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = 0, .weight_gradient = true, .strided_inputs = slots(0)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    return {{{inputs[0].shape.size() / inputs[0].shape[0]}, DType::float32, inputs[0].device}};
  }
};

Shape reduced_shape(const Shape& shape, Slots axes, bool keepdims);

/// Sums a matrix over its first axis.
Array bias_gradient(const Array& rows);

/// Undoes a broadcast: sums `gradient` down to `shape`.
Array sum_to(const Array& gradient, const Shape& shape);

}  // namespace sluice::detail
