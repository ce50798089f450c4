// These operators compute attention a block of scores at a time, and never store all of them.
#pragma once

#include <optional>

#include "ops/core/op.h"

namespace sluice::detail {

struct ScoreRule {
  double scale;
  /// If this is set, query i sees the keys up to i plus this.
  std::optional<std::int64_t> causal_offset;
  /// Of those, it sees only the last so many.
  std::optional<std::int64_t> window{};
  /// One more input, an int64 scalar, replaces the offset: the last query sees that many keys. There is no
  /// gradient then.
  bool has_key_length = false;

  void describe(Attributes& attributes) const {
    attributes.add("scale", scale);
    if (causal_offset) attributes.add("causal_offset", static_cast<double>(*causal_offset));
    if (window) attributes.add("window", static_cast<double>(*window));
    if (has_key_length) attributes.add("key_length", 1);
  }
};

/// (query, key, value, [bias]) -> (the result, the logarithm of each query's softmax denominator).
///
/// The first three are (N, heads, tokens, width), of one type that fits a float. Key and value may have a
/// divisor of the heads. The bias is (N, heads, queries, keys), where any size but the last may be 1, and has
/// no gradient. The result is (N, queries, heads, width), which is how the projection after it reads it.
struct BlockedAttention final : Op {
  explicit BlockedAttention(const ScoreRule& scoring) : rule(scoring) {}

  [[nodiscard]] std::string_view name() const override { return "attention"; }
  void describe(Attributes& attributes) const override { rule.describe(attributes); }
  [[nodiscard]] Traits traits() const override {
    return {.differentiable_inputs = slots(0, 1, 2),
            .precision = Precision::low,
            .strided_inputs = kAllSlots,
            .first_output_stands_alone = true};
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Saved saves(Slots /*wanted*/) const override { return {kAllSlots, kAllSlots}; }
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  ScoreRule rule;
};

/// (query, key, value, the result's gradient, both outputs, [bias]) -> the gradients of the first three, each
/// as (N, tokens, heads, width). On the CPU each has the query's heads, which gives the threads more tasks.
struct BlockedAttentionBackward final : Op {
  explicit BlockedAttentionBackward(const ScoreRule& scoring) : rule(scoring) {}

  [[nodiscard]] std::string_view name() const override { return "attention_backward"; }
  void describe(Attributes& attributes) const override { rule.describe(attributes); }
  [[nodiscard]] Traits traits() const override { return {.strided_inputs = slots(0, 1, 2, 3, 6)}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override {
    return 2.5 * BlockedAttention(rule).flops(inputs);
  }

  ScoreRule rule;
};

}  // namespace sluice::detail
