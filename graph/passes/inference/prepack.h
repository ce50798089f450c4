// Declares the pattern matching shared by the passes that insert a predictor's own operators.
#pragma once

#include <optional>
#include <vector>

#include "graph/ir/program.h"
#include "ops/convolution/packed.h"
#include "ops/pooling/pooling.h"

namespace sluice::detail {

/// Matches patterns in a program, as the program was when this object was constructed.
class Patterns {
 public:
  explicit Patterns(const Program& program);

  [[nodiscard]] bool is_constant(const ValueRef& ref) const { return constant_[ref.value]; }
  /// Matches a float32 convolution or matmul on the CPU, whose weights are constant and whose input is not.
  /// The result takes the step's operands as they are.
  [[nodiscard]] std::optional<PackedConvolution> layer(const Step& step) const;
  /// Matches the forward pass of a pooling. Returns null for any other step.
  [[nodiscard]] const Pool* pooling(const Step& step) const;
  /// Matches a batch norm that could not be folded, and whose input can be laid out channels-last.
  [[nodiscard]] bool is_normalization(const Step& step) const;

 private:
  /// Returns whether the step's first input is a non-constant float32 value on the CPU.
  [[nodiscard]] bool takes_activations(const Step& step) const;

  const Program& program_;
  std::vector<bool> constant_;
};

}  // namespace sluice::detail
