// An operator: one immutable class with its type rule, its gradient and its traits.
#pragma once

#include <sluice/array.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/core/tensor_type.h"

namespace sluice::detail {

/// A set of an operator's inputs or outputs: bit i stands for number i, and the last bit for all
/// from 31 on.
using Slots = std::uint32_t;
constexpr Slots slot(std::size_t index) { return Slots{1} << (index < 31 ? index : 31); }
template <typename... Index>
constexpr Slots slots(Index... index) {
  return (Slots{0} | ... | slot(static_cast<std::size_t>(index)));
}
constexpr bool contains(Slots set, std::size_t index) { return (set & slot(index)) != 0; }
inline constexpr Slots kAllSlots = ~Slots{0};

/// What `MixedPrecision` does to an operator's floating operands.
enum class Precision : std::uint8_t {
  as_given,
  /// They become 16-bit. Even outside it, they are brought to one type.
  low,
  /// They become float32, as the result needs its range.
  full,
};

struct Traits {
  /// The inputs that a gradient flows to, and the outputs that one flows from.
  Slots differentiable_inputs = kAllSlots;
  Slots differentiable_outputs = slots(0);
  /// The output is the row-major input under another shape. There is no kernel.
  bool view = false;
  /// `OnDevice` leaves its operands where they are.
  bool stays = false;
  /// Other ranks wait for it, so it is never dropped or moved.
  bool communicates = false;
  Precision precision = Precision::as_given;
  /// It makes or applies a weight's gradient, which the rest of a backward pass does not need. A
  /// compiled step runs it on a GPU's second stream.
  bool aside = false;
};

/// The values that a gradient rule reads.
struct Saved {
  Slots inputs = 0;
  Slots outputs = 0;
};

/// What a gradient rule is given.
struct Backward {
  std::span<const TensorType> input_types;
  /// Only those that `Op::saves` named are defined.
  std::span<const Array> inputs;
  std::span<const Array> outputs;
  /// One for each output; undefined where none flows.
  std::span<const Array> gradients;
  /// The inputs whose gradients are wanted.
  Slots wanted;

  [[nodiscard]] bool wants(std::size_t input) const { return contains(wanted, input); }
  [[nodiscard]] const Array& gradient() const { return gradients[0]; }
};

/// Receives an operator's options, to key its kernels or to print it.
class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual void add(std::string_view name, double value) = 0;
};

class Op {
 public:
  virtual ~Op() = default;

  /// Shown in errors and dumps. Operators of one class may have different names.
  [[nodiscard]] virtual std::string_view name() const = 0;
  /// Lists every option that the name and the operands' types do not imply.
  virtual void describe(Attributes& /*attributes*/) const {}
  [[nodiscard]] virtual Traits traits() const { return {}; }

  /// Checks the operands and returns the outputs' types; the kernel chooses their layouts. Throws
  /// `Error` with what was needed and what was given, to which `apply` adds the name and the line.
  [[nodiscard]] virtual std::vector<TensorType> infer(std::span<const TensorType> inputs) const = 0;

  /// The inputs whose memory `output` may take over. Every kernel must work when the two pointers
  /// are equal, which happens only if the two have one size and one layout.
  [[nodiscard]] virtual Slots in_place(std::size_t /*output*/) const { return 0; }

  /// Its multiply-adds, if they far outnumber its elements.
  [[nodiscard]] virtual double products(std::span<const TensorType> /*inputs*/) const { return 0; }

  /// What `gradient` needs in order to serve the inputs in `wanted`.
  [[nodiscard]] virtual Saved saves(Slots /*wanted*/) const { return {}; }
  /// One gradient for each input, written with operators; those not wanted may be undefined.
  /// By default, throws that there is none.
  [[nodiscard]] virtual std::vector<Array> gradient(const Backward& backward) const;
};

using OpPtr = std::shared_ptr<const Op>;

/// Appends bytes that are the same for two operators only if their classes, names and options are.
void append_identity(std::string& bytes, const Op& op);
/// The same for two types.
void append_identity(std::string& bytes, const TensorType& type);

/// "conv2d{stride_height=1, ...}".
std::string to_string(const Op& op);

}  // namespace sluice::detail
