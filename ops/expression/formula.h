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
  /// `body` must depend on nothing but its operands, and is given scalars.
  Formula(std::string name, ArrayFunction body) : name_(std::move(name)), body_(std::move(body)) {}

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
  mutable std::mutex mutex_;
  mutable std::map<std::uint64_t, OpPtr> calls_;
  mutable std::map<std::pair<Slots, Slots>, std::unique_ptr<Formula>> derivatives_;
};

/// Computes `body` in floats of at least 32 bits, and rounds its result to the type that the operands in
/// `arrays` promote to, or to float32 if none is a float. Booleans are passed on as they are.
Array in_wide_floats(std::span<const Array> operands, Slots arrays, Array (*body)(std::span<const Array>));

/// Returns the number as an operand of a formula whose first operand is `x`.
Array scalar_beside(const Array& x, double number);
inline Array scalar_beside(const Array& /*x*/, const Array& array) { return array; }

/// Calls a lambda of arrays, which captures nothing, as a formula in wide floats. A number among the operands
/// becomes a scalar array, so one kernel serves all its values.
template <typename Body, typename... Others>
Array one_pass(std::string_view name, Body /*body*/, const Array& x, const Others&... others) {
  static const Formula* const formula = new Formula(std::string(name), [](std::span<const Array> operands) {
    Slots arrays = 1;
    std::size_t index = 0;
    ((arrays |= (++index, std::is_arithmetic_v<Others>) ? 0 : slot(index)), ...);
    return std::vector{in_wide_floats(operands, arrays, [](std::span<const Array> wide) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return Array(Body()(wide[0], wide[I + 1]...));
      }(std::index_sequence_for<Others...>());
    })};
  });
  return std::move((*formula)(std::array{x, scalar_beside(x, others)...})[0]);
}

}  // namespace sluice::detail
