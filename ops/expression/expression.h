// An expression is a DAG of element-wise functions of scalars. It says nothing about shapes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/core/op.h"
#include "ops/expression/term.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {

struct Expression {
  struct Result {
    TermId term;
    DType dtype;
    /// A reduced term is float32, float64 or int64, and the total is converted to `dtype`. Any other has that
    /// type.
    std::optional<Reduction> reduction{};
  };

  /// Returns whether it is within the limits of term.h.
  [[nodiscard]] bool fits_a_kernel() const;
  [[nodiscard]] bool reduces() const;
  /// Estimates the cycles that one core takes for a vector of elements, loads and stores included.
  [[nodiscard]] int cost() const;
  /// Spells it out, as in "t0=square(x0); add(t0, 1); sum(t0)". Equal texts mean equal functions of equal
  /// inputs.
  [[nodiscard]] std::string text() const;

  /// Kernels evaluate the terms in this order. Each is needed for a result.
  std::vector<Term> terms;
  std::vector<Result> results;
};

/// Returns whether `ExpressionBuilder::apply` takes the operator.
bool is_elementwise(const Op& op);

/// Builds an expression. It merges equal terms, and applies the identities that change no bit of a result.
class ExpressionBuilder {
 public:
  /// A 16-bit value may be held by a float32 term, which has not been rounded yet. Arithmetic goes on with
  /// that.
  struct Value {
    TermId term;
    DType dtype;
  };

  Value input(std::size_t index, DType dtype);
  Value number(double value, DType dtype);
  /// Returns the value as it would be after a trip through memory.
  Value rounded(Value value) { return {cast(value.term, value.dtype), value.dtype}; }

  /// Returns the results of an element-wise operator, the first of which has the type `dtype`.
  std::vector<Value> apply(const Op& op, std::span<const Value> operands, DType dtype);
  /// Returns the terms that the results of `expression` have, before any reduction.
  std::vector<Value> apply(const Expression& expression, std::span<const Value> operands);

  void add_result(Value value);
  void add_result(Value value, Reduction reduction, DType dtype);

  /// Drops the terms that no result needs. If `inputs` is given, the inputs that are left are renumbered, and
  /// their old indices are appended to it.
  [[nodiscard]] Expression finish(std::vector<std::size_t>* inputs = nullptr) const;

 private:
  TermId add(const Term& term);
  TermId constant(double value, DType dtype);
  TermId cast(TermId term, DType dtype);
  TermId unary(UnaryFunction function, TermId x);
  TermId binary(BinaryFunction function, TermId a, TermId b);
  TermId select(TermId condition, TermId a, TermId b);
  Value binary(BinaryFunction function, Value a, Value b, DType dtype);
  [[nodiscard]] std::optional<TermId> simplified(BinaryFunction function, TermId a, TermId b);

  Expression expression_;
};

}  // namespace sluice::detail
