// A formula is an element-wise function that is written with Sluice's operators, but runs as one kernel in
// eager mode too. It is traced once for each combination of operand types, and so is its gradient, which
// saves only the operands.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "ops/autograd/gradients.h"
#include "ops/core/op.h"

namespace sluice::detail {

/// A formula is never destroyed, since calls on tapes point to it. Any thread may call it.
class Formula {
 public:
  /// `body` must depend on nothing but its operands, and is given scalars. For a body with one result,
  /// `slopes` may return its partial derivatives, where that takes fewer terms than differentiating it.
  Formula(std::string name, ArrayFunction body, ArrayFunction slopes = nullptr)
      : name_(std::move(name)), body_(std::move(body)), slopes_(std::move(slopes)) {}

  /// The results have the shape that the operands broadcast to.
  std::vector<Array> operator()(std::span<const Array> operands) const;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const;
  [[nodiscard]] std::string_view name() const { return name_; }

 private:
  /// Returns null if the body is too long for one kernel.
  [[nodiscard]] OpPtr traced(std::span<const Array> operands) const;
  /// Returns the formula (operands, seeds) -> the wanted gradients. Only the results in `seeded` have a seed.
  [[nodiscard]] const Formula& derivative(std::size_t operands, std::size_t results, Slots wanted,
                                          Slots seeded) const;

  std::string name_;
  ArrayFunction body_;
  ArrayFunction slopes_;
  mutable std::mutex mutex_;
  mutable std::map<std::uint64_t, OpPtr> calls_;
  mutable std::map<std::pair<Slots, Slots>, std::unique_ptr<Formula>> derivatives_;
};

/// Holds operands in floats of at least 32 bits. Booleans after the first are left as they are.
struct WideOperands {
  WideOperands(std::span<const Array> operands, Slots arrays);

  std::vector<Array> values;
  /// The operands in `arrays` promote to this type, which is float32 if none is a float.
  DType dtype = DType::boolean;
};

/// Returns the number as an operand of a formula whose first operand is `x`.
Array scalar_beside(const Array& x, double number);
inline Array scalar_beside(const Array& /*x*/, const Array& array) { return array; }

/// Calls a stateless function of arrays as a formula in wide floats. It may have a static member `slopes`,
/// which returns a vector. A number among the operands becomes a scalar array, so one kernel serves all its
/// values.
template <typename Body, typename... Others>
Array one_pass(std::string_view name, Body /*body*/, const Array& x, const Others&... others) {
  static const Formula* const formula = [&]<std::size_t... I>(std::index_sequence<I...>) {
    constexpr Slots kArrays = (Slots{1} | ... | (std::is_arithmetic_v<Others> ? Slots{0} : Slots{2} << I));
    const auto value = [](std::span<const Array> operands) {
      const WideOperands wide(operands, kArrays);
      return std::vector{astype(Body()(wide.values[0], wide.values[I + 1]...), wide.dtype)};
    };
    ArrayFunction slopes;
    if constexpr (requires { &Body::slopes; }) {
      slopes = [](std::span<const Array> operands) {
        const WideOperands wide(operands, kArrays);
        return Body::slopes(wide.values[0], wide.values[I + 1]...);
      };
    }
    return new Formula(std::string(name), value, slopes);
  }(std::index_sequence_for<Others...>());
  return std::move((*formula)(std::array{x, scalar_beside(x, others)...})[0]);
}

}  // namespace sluice::detail
