// The interpreter needs no compiler. It serves small arrays, and is the reference that generated code is
// checked against.
#pragma once

#include "ops/expression/programs_cuda.h"

namespace sluice::detail::cuda {

struct Interpreter {
  static constexpr int kLanes = 1;
  using Totals = Fixed<double, kMostFusedSums>;

  struct Result {
    TermId term;
    bool is_summed;
  };

  int term_count;
  int result_count;
  Fixed<Term, kMostTerms> terms;
  Fixed<Result, kMostFusedResults> results;

  SLUICE_HOST_DEVICE void run(const FusedOperands& operands, std::int64_t step, Totals& totals) const {
    Values values;  // NOLINT(cppcoreguidelines-pro-type-member-init): each is written before it is read
    for (int id = 0; id < term_count; ++id) values[id] = evaluate_term(terms[id], values, operands, step);
    for (int output = 0, sum = 0; output < result_count; ++output) {
      const TermId term = results[output].term;
      const FusedOperand& result = operands.outputs[output];
      if (results[output].is_summed) {
        totals[sum++] += values[term].real;
      } else if (is_real(terms[term].dtype)) {
        result.elements.set(operands.offset(result, step), values[term].real);
      } else {
        result.elements.set(operands.offset(result, step), values[term].whole);
      }
    }
  }

 private:
  /// A term's type says which member it has.
  union Value {
    double real;
    std::int64_t whole;
  };
  using Values = Fixed<Value, kMostTerms>;

  static SLUICE_HOST_DEVICE bool is_real(DType dtype) { return dtype <= DType::bfloat16; }

  template <typename From>
  static SLUICE_HOST_DEVICE Value as(DType dtype, From x) {
    switch (dtype) {
      case DType::float32:
        return {.real = cast_to<float>(x)};
      case DType::float64:
        return {.real = cast_to<double>(x)};
      case DType::float16:
        return {.real = cast_to<Float16>(x)};
      case DType::bfloat16:
        return {.real = cast_to<BFloat16>(x)};
      case DType::int32:
        return {.whole = cast_to<std::int32_t>(x)};
      case DType::int64:
        return {.whole = cast_to<std::int64_t>(x)};
      case DType::uint8:
        return {.whole = cast_to<std::uint8_t>(x)};
      default:
        return {.whole = cast_to<bool>(x)};
    }
  }

  template <typename T>
  static SLUICE_HOST_DEVICE T apply(const Term& term, T a, T b) {
    if (term.kind == Term::Kind::unary) return evaluate(term.unary, a);
    if (term.kind != Term::Kind::binary) return a;
    return compares(term.binary) ? static_cast<T>(compare(term.binary, a, b)) : evaluate(term.binary, a, b);
  }

  /// Computes in the types that generated and precompiled code use, so that a recomputed value has the same
  /// bits.
  [[nodiscard]] SLUICE_HOST_DEVICE Value evaluate_term(const Term& term, const Values& values,
                                                       const FusedOperands& operands,
                                                       std::int64_t step) const {
    if (term.kind == Term::Kind::number) return as(term.dtype, term.number);
    if (term.kind == Term::Kind::input) {
      const FusedOperand& input = operands.inputs[term.operands[0]];
      const std::int64_t at = operands.offset(input, step);
      return is_real(term.dtype) ? Value{.real = input.elements.get<double>(at)}
                                 : Value{.whole = input.elements.get<std::int64_t>(at)};
    }
    const Value a = values[term.operands[0]];
    if (term.kind == Term::Kind::select) return values[term.operands[a.whole != 0 ? 1 : 2]];
    const Value b = term.kind == Term::Kind::binary ? values[term.operands[1]] : a;
    if (terms[term.operands[0]].dtype == DType::float32)
      return as(term.dtype, apply(term, static_cast<float>(a.real), static_cast<float>(b.real)));
    return is_real(terms[term.operands[0]].dtype) ? as(term.dtype, apply(term, a.real, b.real))
                                                  : as(term.dtype, apply(term, a.whole, b.whole));
  }
};

}  // namespace sluice::detail::cuda
