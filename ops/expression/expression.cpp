#include "ops/expression/expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/core/primitives.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/fused.h"
#include "ops/kernel/elements.h"

namespace sluice::detail {
namespace {

using Kind = Term::Kind;

DType computed_as(DType dtype) { return size_of(dtype) == 2 ? DType::float32 : dtype; }

double converted(double number, DType dtype) {
  return with_element_type(dtype,
                           [&]<typename T>(T /*zero*/) { return convert<double>(convert<T>(number)); });
}

bool is_lossless(DType from, DType to) {
  return from == DType::boolean || (is_floating(from) == is_floating(to) && size_of(to) > size_of(from));
}

bool is_same(const Term& a, const Term& b) {
  return a.kind == b.kind && std::ranges::equal(a.operands, b.operands) && a.dtype == b.dtype &&
         a.unary == b.unary && a.binary == b.binary &&
         std::bit_cast<std::uint64_t>(a.number) == std::bit_cast<std::uint64_t>(b.number);
}

int cost_of(const Term& term) {
  constexpr int kSeries = 12;
  constexpr int kScalarLoop = 64;
  const int width = size_of(term.dtype) == 8 ? 2 : 1;
  if (term.kind == Kind::unary) {
    using enum UnaryFunction;
    const bool is_simple = !is_floating(term.dtype) || term.unary <= square ||
                           (term.unary >= relu && term.unary <= sign) ||
                           (term.unary >= hard_swish && term.unary <= round);
    return width * (is_simple ? 1 : kSeries);
  }
  if (term.kind != Kind::binary) return term.kind == Kind::number ? 0 : 2 * width;
  if (term.binary == BinaryFunction::divide) return 4 * width;
  return is_common(term.binary) || is_bitwise(term.binary) || compares(term.binary) ? width : kScalarLoop;
}

std::string name_of(const Term& term) {
  if (term.kind == Kind::unary) return std::string(Unary(term.unary).name());
  if (term.kind == Kind::binary) return std::string(Binary(term.binary).name());
  return term.kind == Kind::cast ? to_string(term.dtype) : "where";
}

}  // namespace

bool Expression::fits_a_kernel() const {
  return std::ssize(terms) <= kMostTerms && std::ssize(results) <= kMostFusedResults &&
         std::ranges::none_of(terms, [](const Term& term) {
           return term.kind == Kind::input && term.operands[0] >= kMostFusedInputs;
         });
}

bool Expression::reduces() const {
  return std::ranges::any_of(results, [](const Result& result) { return result.reduction.has_value(); });
}

int Expression::cost() const {
  int total = 2 * static_cast<int>(results.size());
  for (const Term& term : terms) total += cost_of(term);
  return total;
}

std::string Expression::text() const {
  std::vector<int> uses(terms.size());
  for (const Term& term : terms) {
    for (int i = 0; i < term.arity(); ++i) ++uses[term.operands[i]];
  }
  for (const Result& result : results) ++uses[result.term];
  std::string text;
  std::vector<std::string> spelt(terms.size());
  for (std::size_t id = 0, named = 0; id < terms.size(); ++id) {
    const Term& term = terms[id];
    if (term.kind == Kind::input) {
      spelt[id] = fmt::format("x{}", term.operands[0]);
    } else if (term.kind == Kind::number) {
      spelt[id] = term.dtype == DType::float32 ? fmt::to_string(static_cast<float>(term.number))
                                               : fmt::format("{}({})", to_string(term.dtype), term.number);
    } else {
      std::string call = name_of(term);
      for (int i = 0; i < term.arity(); ++i) call.append(i == 0 ? "(" : ", ").append(spelt[term.operands[i]]);
      spelt[id] = uses[id] > 1 ? fmt::format("t{}", named++) : call + ')';
      if (uses[id] > 1) text += fmt::format("{}={}); ", spelt[id], call);
    }
  }
  for (const auto& [term, dtype, reduction] : results) {
    text += reduction ? fmt::format("{}({}); ", Reduce(*reduction, 0, false).name(), spelt[term])
                      : spelt[term] + "; ";
  }
  return text.substr(0, text.size() - 2);
}

bool is_elementwise(const Op& op) {
  const std::type_info& type = typeid(op);
  if (type == typeid(Fused)) return !static_cast<const Fused&>(op).expression().reduces();
  return type == typeid(Unary) || type == typeid(Binary) || type == typeid(BinaryWithNumber) ||
         type == typeid(Select) || type == typeid(Cast);
}

TermId ExpressionBuilder::add(const Term& term) {
  std::vector<Term>& terms = expression_.terms;
  const auto found = std::ranges::find_if(terms, [&](const Term& other) { return is_same(term, other); });
  if (found != terms.end()) return static_cast<TermId>(found - terms.begin());
  terms.push_back(term);
  return static_cast<TermId>(terms.size() - 1);
}

ExpressionBuilder::Value ExpressionBuilder::input(std::size_t index, DType dtype) {
  return {add({.kind = Kind::input, .dtype = dtype, .operands = {static_cast<TermId>(index)}}), dtype};
}

ExpressionBuilder::Value ExpressionBuilder::number(double value, DType dtype) {
  return {constant(value, dtype), dtype};
}

TermId ExpressionBuilder::constant(double value, DType dtype) {
  return add({.kind = Kind::number, .dtype = dtype, .number = converted(value, dtype)});
}

TermId ExpressionBuilder::cast(TermId term, DType dtype) {
  const Term from = expression_.terms[term];
  if (from.dtype == dtype) return term;
  if (from.kind == Kind::number && (is_floating(dtype) || is_lossless(from.dtype, dtype)))
    return constant(from.number, dtype);
  if (from.kind == Kind::cast) {
    const DType first = expression_.terms[from.operands[0]].dtype;
    if (first == dtype && is_lossless(first, from.dtype)) return from.operands[0];
  }
  return add({.kind = Kind::cast, .dtype = dtype, .operands = {term}});
}

TermId ExpressionBuilder::unary(UnaryFunction function, TermId x) {
  const Term operand = expression_.terms[x];
  if (function == UnaryFunction::negative && operand.kind == Kind::unary && operand.unary == function)
    return operand.operands[0];
  return add({.kind = Kind::unary, .dtype = operand.dtype, .unary = function, .operands = {x}});
}

std::optional<TermId> ExpressionBuilder::simplified(BinaryFunction function, TermId a, TermId b) {
  using enum BinaryFunction;
  const Term left = expression_.terms[a];
  const Term right = expression_.terms[b];
  if (function == multiply && left.kind == Kind::number && left.number == 1) return b;
  if (function == multiply && a == b) return unary(UnaryFunction::square, a);
  if (right.kind != Kind::number) return std::nullopt;
  const double number = right.number;
  if ((function == multiply || function == divide || function == power) && number == 1) return a;
  if (function == subtract && number == 0 && !std::signbit(number)) return a;
  if (function == power && number == 2) return unary(UnaryFunction::square, a);
  // The reciprocal of a power of two is exact.
  constexpr int kLargestExponent = 100;
  int exponent = 0;
  if (function == divide && std::abs(std::frexp(number, &exponent)) == 0.5 &&
      std::abs(exponent) < kLargestExponent)
    return binary(multiply, a, constant(1 / number, right.dtype));
  // A double has the bits to round these four as a float would.
  if (left.kind == Kind::number && is_floating(left.dtype) && function <= divide)
    return constant(evaluate_common(function, left.number, number), left.dtype);
  return std::nullopt;
}

// NOLINTNEXTLINE(misc-no-recursion): a division becomes a product, once
TermId ExpressionBuilder::binary(BinaryFunction function, TermId a, TermId b) {
  const DType dtype = expression_.terms[a].dtype;
  if (dtype == DType::boolean && function == BinaryFunction::add) function = BinaryFunction::maximum;
  if (const std::optional<TermId> simpler = simplified(function, a, b)) return *simpler;
  return add({.kind = Kind::binary,
              .dtype = compares(function) ? DType::boolean : dtype,
              .binary = function,
              .operands = {a, b}});
}

TermId ExpressionBuilder::select(TermId condition, TermId a, TermId b) {
  if (a == b) return a;
  return add({.kind = Kind::select, .dtype = expression_.terms[a].dtype, .operands = {condition, a, b}});
}

ExpressionBuilder::Value ExpressionBuilder::binary(BinaryFunction function, Value a, Value b, DType dtype) {
  // A comparison must agree with one that another kernel makes of the same values.
  if (!is_common(function) || function >= BinaryFunction::maximum) {
    a = rounded(a);
    b = rounded(b);
  }
  const DType common = computed_as(promote_types(a.dtype, b.dtype));
  const TermId first = cast(a.term, common);
  const TermId second = cast(b.term, common);
  return {cast(binary(function, first, second), computed_as(dtype)), dtype};
}

std::vector<ExpressionBuilder::Value> ExpressionBuilder::apply(const Op& op, std::span<const Value> operands,
                                                               DType dtype) {
  const auto computed = [&](Value value) { return cast(value.term, computed_as(dtype)); };
  if (const auto* one = dynamic_cast<const Unary*>(&op)) {
    const bool jumps = one->function >= UnaryFunction::floor && one->function <= UnaryFunction::round;
    return {{unary(one->function, computed(jumps ? rounded(operands[0]) : operands[0])), dtype}};
  }
  if (const auto* two = dynamic_cast<const Binary*>(&op))
    return {binary(two->function, operands[0], operands[1], dtype)};
  if (const auto* scalar = dynamic_cast<const BinaryWithNumber*>(&op)) {
    const Value x = operands[0];
    const bool fits = is_floating(x.dtype) || converted(scalar->number, x.dtype) == scalar->number;
    const Value other = number(scalar->number, fits ? computed_as(x.dtype) : DType::int64);
    return {scalar->number_first ? binary(scalar->function, other, x, dtype)
                                 : binary(scalar->function, x, other, dtype)};
  }
  if (typeid(op) == typeid(Select)) {
    const TermId chosen = computed(operands[1]);
    return {{select(operands[0].term, chosen, computed(operands[2])), dtype}};
  }
  if (typeid(op) == typeid(Cast)) return {{cast(rounded(operands[0]).term, dtype), dtype}};
  return apply(static_cast<const Fused&>(op).expression(), operands);
}

std::vector<ExpressionBuilder::Value> ExpressionBuilder::apply(const Expression& expression,
                                                               std::span<const Value> operands) {
  std::vector<TermId> ids;
  const auto copy_of = [&](const Term& term) {
    const auto operand = [&](int i) { return ids[term.operands[i]]; };
    if (term.kind == Kind::input) return cast(rounded(operands[term.operands[0]]).term, term.dtype);
    if (term.kind == Kind::number) return add(term);
    if (term.kind == Kind::cast) return cast(operand(0), term.dtype);
    if (term.kind == Kind::unary) return unary(term.unary, operand(0));
    if (term.kind == Kind::binary) return binary(term.binary, operand(0), operand(1));
    return select(operand(0), operand(1), operand(2));
  };
  for (const Term& term : expression.terms) ids.push_back(copy_of(term));
  std::vector<Value> values;
  for (const Expression::Result& result : expression.results)
    values.push_back({ids[result.term], expression.terms[result.term].dtype});
  return values;
}

void ExpressionBuilder::add_result(Value value) {
  expression_.results.push_back({rounded(value).term, value.dtype});
}

void ExpressionBuilder::add_result(Value value, Reduction reduction, DType dtype) {
  const TermId term = cast(value.term, is_floating(value.dtype) ? computed_as(value.dtype) : DType::int64);
  expression_.results.push_back({term, dtype, reduction});
}

Expression ExpressionBuilder::finish(std::vector<std::size_t>* inputs) const {
  const std::vector<Term>& terms = expression_.terms;
  std::vector<bool> is_needed(terms.size());
  for (const Expression::Result& result : expression_.results) is_needed[result.term] = true;
  for (std::size_t id = terms.size(); id-- > 0;) {
    for (int i = 0; i < terms[id].arity() && is_needed[id]; ++i) is_needed[terms[id].operands[i]] = true;
  }
  Expression pruned{.terms = {}, .results = expression_.results};
  std::vector<TermId> ids(terms.size());
  for (std::size_t id = 0; id < terms.size(); ++id) {
    if (!is_needed[id]) continue;
    ids[id] = static_cast<TermId>(pruned.terms.size());
    Term& term = pruned.terms.emplace_back(terms[id]);
    for (int i = 0; i < term.arity(); ++i) term.operands[i] = ids[term.operands[i]];
    if (term.kind != Kind::input || inputs == nullptr) continue;
    inputs->push_back(term.operands[0]);
    term.operands[0] = static_cast<TermId>(inputs->size() - 1);
  }
  for (Expression::Result& result : pruned.results) result.term = ids[result.term];
  return pruned;
}

}  // namespace sluice::detail
