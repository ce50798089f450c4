// An operator is one immutable class that holds its type inference, its gradient rule and its traits.
#pragma once

#include <sluice/array.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/core/region.h"
#include "ops/core/tensor_type.h"

namespace sluice::detail {

/// Holds a bit set of an operator's inputs or outputs. Bit i stands for index i, and the last bit stands for
/// every index from 31 on.
using Slots = std::uint32_t;
constexpr Slots slot(std::size_t index) { return Slots{1} << (index < 31 ? index : 31); }
template <typename... Index>
constexpr Slots slots(Index... index) {
  return (Slots{0} | ... | slot(static_cast<std::size_t>(index)));
}
constexpr bool contains(Slots set, std::size_t index) { return (set & slot(index)) != 0; }
inline constexpr Slots kAllSlots = ~Slots{0};

/// Says how `MixedPrecision` casts an operator's floating-point operands.
enum class Precision : std::uint8_t {
  as_given,
  /// The operands are cast to 16 bits. Even outside `MixedPrecision`, they are promoted to one type.
  low,
  /// The operands are cast to float32, because the result needs that range.
  full,
};

struct Traits {
  /// Gradients flow to these inputs, and from these outputs.
  Slots differentiable_inputs = kAllSlots;
  Slots differentiable_outputs = slots(0);
  /// The output is the row-major input under another shape. There is no kernel.
  bool view = false;
  /// `OnDevice` does not move the operator's operands.
  bool keeps_devices = false;
  /// Other ranks wait for the operator, so it is never eliminated or reordered.
  bool communicates = false;
  Precision precision = Precision::as_given;
  /// The operator computes or applies a weight's gradient, which the rest of the backward pass does not need.
  /// A compiled step runs it on a GPU's second stream.
  bool weight_gradient = false;
  /// Its kernels are offered these inputs as strided views, where they are slices or transposes of other
  /// arrays.
  Slots strided_inputs = 0;
  /// In place, it writes only a part of its target, so a plan must not copy the rest.
  bool updates_part = false;
  /// Its kernels also work without the outputs after the first, so a memory budget can recompute that one
  /// alone.
  bool first_output_stands_alone = false;
};

/// Lists the inputs and outputs that are saved for a gradient rule to read.
struct Saved {
  Slots inputs = 0;
  Slots outputs = 0;
};

/// Holds the arguments of a gradient rule.
struct Backward {
  std::span<const TensorType> input_types;
  /// Only the inputs and outputs that `Op::saves` listed are defined.
  std::span<const Array> inputs;
  std::span<const Array> outputs;
  /// There is one gradient for each output. It is undefined if no gradient flows from that output.
  std::span<const Array> gradients;
  /// Marks the inputs whose gradients are needed.
  Slots wanted;

  [[nodiscard]] bool wants(std::size_t input) const { return contains(wanted, input); }
  [[nodiscard]] const Array& gradient() const { return gradients[0]; }
};

/// Receives an operator's options, to build a kernel cache key or to print the operator.
class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual void add(std::string_view name, double value) = 0;
  /// Adds an option that is not a number.
  virtual void add_text(std::string_view text) { add(text, 0); }
};

class Op {
 public:
  virtual ~Op() = default;

  /// Returns the name shown in errors and dumps. Operators of one class may have different names.
  [[nodiscard]] virtual std::string_view name() const = 0;
  /// Lists every option that the name and the operands' types do not imply.
  virtual void describe(Attributes& /*attributes*/) const {}
  [[nodiscard]] virtual Traits traits() const { return {}; }

  /// Checks the operands and returns the outputs' types; the kernel chooses their layouts. Throws
  /// `Error` with what was needed and what was given, to which `apply` adds the name and the line.
  [[nodiscard]] virtual std::vector<TensorType> infer(std::span<const TensorType> inputs) const = 0;

  /// Returns the inputs whose memory `output` may reuse. Every kernel must work when the input and output
  /// pointers are equal, which happens only if both have the same size and layout.
  [[nodiscard]] virtual Slots in_place(std::size_t /*output*/) const { return 0; }

  /// Returns the region of input 0 of which the output is a copy, or null if it is no such thing. The copy is
  /// made only if it is needed.
  [[nodiscard]] virtual const Region* copied_region(std::size_t /*output*/) const { return nullptr; }

  /// Returns the number of floating-point operations, if they far outnumber the elements, and otherwise 0.
  [[nodiscard]] virtual double flops(std::span<const TensorType> /*inputs*/) const { return 0; }

  /// Returns the values that `gradient` needs to compute the gradients of the inputs in `wanted`.
  [[nodiscard]] virtual Saved saves(Slots /*wanted*/) const { return {}; }
  /// Returns one gradient for each input, computed with operators. Unwanted gradients may be undefined. The
  /// default throws an error that the operator has no gradient.
  [[nodiscard]] virtual std::vector<Array> gradient(const Backward& backward) const;
};

/// Serves as the base of operators that only graph passes create, and that are given their result's type.
struct FixedResultOp : Op {
  explicit FixedResultOp(const TensorType& type) : result(type.with(Layout::row_major)) {}
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> /*inputs*/) const override {
    return {result};
  }

  TensorType result;
};

using OpPtr = std::shared_ptr<const Op>;

/// Appends a key that is equal for two operators only if their classes, names and options are equal.
void append_identity(std::string& bytes, const Op& op);
/// Appends a key that is equal for two types only if the types are equal.
void append_identity(std::string& bytes, const TensorType& type);

/// Formats an operator as in "conv2d{stride_height=1, ...}".
std::string to_string(const Op& op);

}  // namespace sluice::detail
