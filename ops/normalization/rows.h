#pragma once

#include <optional>
#include "ops/core/op.h"

namespace sluice::detail {

enum class RowFunction : std::uint8_t {
  softmax,               // (x) -> y
  log_softmax,           // (x) -> y
  standardize,           // (x) -> (y, s), where y = (x − mean)·s, and s has one float32 for each row
  softmax_backward,      // (dy, y) -> dx
  standardize_backward,  // (dy, y, s) -> dx
};

/// Applies a function to each row, that is, along the last axis. Only the CPU takes float64, or a softmax
/// along another axis, which then counts from the end.
struct Rowwise final : Op {
  explicit Rowwise(RowFunction which, double small = 0, int along = -1)
      : function(which), epsilon(small), axis(along) {}
  [[nodiscard]] std::string_view name() const override;
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_outputs = kAllSlots, .precision = Precision::full};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override { return output == 0 ? slots(0) : 0; }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {.outputs = kAllSlots}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  RowFunction function;
  double epsilon;
  int axis;
};

/// (x, gamma, beta) -> (y, the mean and the scale of each group), for layer, group and RMS norm. x
/// is (N, groups, channels, positions), and gamma and beta are (groups, channels, 1). Those and the moments
/// are float32, or float64 if x is. A GPU takes one group and one position, and no float64.
struct Normalize final : Op {
  Normalize(std::string_view called, double small, bool centred = true)
      : function(called), epsilon(small), centres(centred) {}

  [[nodiscard]] std::string_view name() const override { return function; }
  void describe(Attributes& attributes) const override {
    attributes.add("epsilon", epsilon);
    if (result) attributes.add_text(to_string(result->dtype));
    if (sum) attributes.add_text(to_string(sum->dtype));
  }
  [[nodiscard]] Traits traits() const override {
    return {.precision = Precision::full, .first_output_stands_alone = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override { return output == 0 ? slots(0) : 0; }
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override {
    return {.inputs = slots(0, 1), .outputs = slots(1)};
  }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  std::string_view function;
  double epsilon;
  /// Without this the mean is taken as 0, which gives RMS norm. The name implies it.
  bool centres;
  /// On a GPU, fusion may give y another shape and dtype.
  std::optional<TensorType> result;
  /// It may also add a fourth input to x first. That sum is a third output, of this type.
  std::optional<TensorType> sum;
};

/// (dy, x, gamma, moments) -> (dx, dgamma, dbeta). A GPU computes only dx, and dy may have any dtype there.
struct NormalizeBackward final : Op {
  explicit NormalizeBackward(bool centred) : centres(centred) {}
  [[nodiscard]] std::string_view name() const override {
    return centres ? "normalize_backward" : "rms_norm_backward";
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    if (inputs[1].device.is_gpu()) return {inputs[1].with(Layout::row_major)};
    const TensorType gamma = inputs[2].with(Layout::row_major);
    return {inputs[1].with(Layout::row_major), gamma, gamma};
  }
  [[nodiscard]] Slots in_place(std::size_t output) const override { return output == 0 ? slots(0) : 0; }

  bool centres;
};

}  // namespace sluice::detail
