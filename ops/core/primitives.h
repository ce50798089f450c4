// The dispatcher itself applies these operators to move, cast and copy operands. Their kernels are in
// ops/movement/.
#pragma once

#include "ops/core/op.h"

namespace sluice::detail {

/// (x) -> a view of x.
struct Reshape final : Op {
  explicit Reshape(const Shape& result) : shape(result) {}
  [[nodiscard]] std::string_view name() const override { return "reshape"; }
  [[nodiscard]] Traits traits() const override { return {.view = true, .keeps_devices = true}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  Shape shape;
};

/// (x) -> x broadcast to `shape` and stored in `layout`, on the same device. It serves plain
/// copies, `broadcast_to` and changes of layout. Its kernels take x in whatever layout it has.
struct Copy final : Op {
  Copy(const Shape& result, Layout order) : shape(result), layout(order) {}
  [[nodiscard]] std::string_view name() const override { return "copy"; }
  [[nodiscard]] Traits traits() const override { return {.strided_inputs = slots(0)}; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  /// The backward pass sums each gradient down to its array's shape.
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override {
    return {backward.gradient()};
  }

  Shape shape;
  Layout layout;
};

/// (x) -> x on another device, row-major.
struct Transfer final : Op {
  explicit Transfer(Device destination) : device(destination) {}
  [[nodiscard]] std::string_view name() const override { return "to_device"; }
  [[nodiscard]] Traits traits() const override { return {.keeps_devices = true}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  Device device;
};

/// (x) -> x converted to another element type; see `convert`.
struct Cast final : Op {
  explicit Cast(DType result) : dtype(result) {}
  [[nodiscard]] std::string_view name() const override { return "astype"; }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = is_floating(dtype) ? slots(0) : 0};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  /// The backward pass casts each gradient to its array's type.
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override {
    return {backward.gradient()};
  }

  DType dtype;
};

}  // namespace sluice::detail
