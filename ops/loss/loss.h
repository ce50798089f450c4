#pragma once

#include <sluice/ops/loss.h>

#include <string>

#include <optional>
#include "ops/core/op.h"

namespace sluice::detail {

/// (logits, labels) -> (each row's loss, softmax − one-hot). Labels are int64 or float32. A label that is not
/// a class raises the kernel's `Fault`, which carries the label. A GPU kernel cannot stop early, so there
/// that row's loss is NaN and its second result is 0.
struct CrossEntropy final : Op {
  explicit CrossEntropy(bool weighted = false) : is_weighted(weighted) {}
  [[nodiscard]] std::string_view name() const override { return "cross_entropy"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(0),
            .differentiable_outputs = slots(0, 1),
            .precision = classes ? Precision::as_given : Precision::full,
            .strided_inputs = slots(1)};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  /// If set, a row's loss may get the weight 0, and its gradient is then 0 even for non-finite logits.
  bool is_weighted;
  /// A GPU can take rows that are padded with −∞ after this many classes. The losses are then float32, and
  /// the logits keep their dtype.
  std::optional<std::int64_t> classes;
};

/// Returns the error message for a label that is not a class.
std::string bad_label_message(double label, std::int64_t classes);

/// (scores, labels) -> 1 or 0 for each row; see `row_in_top_k`.
struct InTopK final : Op {
  explicit InTopK(int count) : k(count) {}
  [[nodiscard]] std::string_view name() const override { return "in_top_k"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = 0}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  int k;
};

/// Computes the forms of `cross_entropy` that have class weights, soft labels or another axis of classes.
Array weighted_cross_entropy(const Array& logits, const Array& labels, const CrossEntropyOptions& options,
                             bool is_soft);

}  // namespace sluice::detail
