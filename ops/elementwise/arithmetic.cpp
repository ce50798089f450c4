// This file defines the public binary functions, which promote their operands to one type.
#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <bit>
#include <cmath>
#include <limits>

#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/eager.h"
#include "ops/core/tape.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/formula.h"
#include "ops/kernel/elements.h"

namespace sluice {
namespace detail {
namespace {

constexpr double kExactIntegers = 0x1p53;

DType working_type(BinaryFunction function, const Operand& a, const Operand& b) {
  const DType dtype = common_type(a, b);
  const bool fractional = function == BinaryFunction::divide || function == BinaryFunction::arctan2;
  return fractional && !is_floating(dtype) ? DType::float32 : dtype;
}

/// The result goes into `target` if that is defined.
Array of_arrays(BinaryFunction function, const Array& a, const Array& b, const Array& target, Where where) {
  const Binary op(function);
  Array result = target.defined() ? Array() : try_inline(op, static_cast<std::uint64_t>(function), a, &b);
  if (result.defined()) return result;
  return std::move(apply_into(op, {a, b}, {target}, where)[0]);
}

Array with_number(BinaryFunction function, const Array& x, const Operand& operand, bool number_first,
                  const Array& target, Where where) {
  double number = ArrayAccess::number(operand);
  const DType dtype = x.dtype();
  if (!is_floating(dtype) && std::abs(number) >= kExactIntegers) {
    const std::int64_t whole = ArrayAccess::whole(operand);
    const Array other = array(std::span(&whole, 1), {}, x.device(), where);
    require(dtype == DType::int64, "{} does not fit {}", whole, to_string(dtype));
    return of_arrays(function, number_first ? other : x, number_first ? x : other, target, where);
  }
  if (fits_float(dtype)) {  // x == 0.1 must hold where x is 0.1 in its own type
    number = with_float_type(compares(function) ? dtype : DType::float32,
                             [&]<typename T>(T /*zero*/) { return widen(convert<T>(number)); });
  }
  const BinaryWithNumber op(function, number, number_first);
  // A float32 value leaves the lowest 29 bits of a double clear, so they can encode the other options.
  if (!target.defined() && static_cast<float>(number) == number) {
    const std::uint64_t code = std::bit_cast<std::uint64_t>(number) +
                               (2 * static_cast<std::uint64_t>(function)) + (number_first ? 1 : 0);
    Array result = try_inline(op, code, x, nullptr);
    if (result.defined()) return result;
  }
  return std::move(apply_into(op, {x}, {target}, where)[0]);
}

Array arithmetic(BinaryFunction function, const Operand& a, const Operand& b, const Array& target) {
  const Array* first = ArrayAccess::array(a);
  const Array* second = ArrayAccess::array(b);
  const Where where = ArrayAccess::where(b);
  return checked_call(Binary(function).name(), where, [&] {
    require(first != nullptr || second != nullptr, "needs an array");
    const DType dtype = working_type(function, a, b);
    if (first == nullptr) return with_number(function, astype(*second, dtype, where), a, true, target, where);
    if (second == nullptr)
      return with_number(function, astype(*first, dtype, where), b, false, target, where);
    if (fits_float(first->dtype()) && fits_float(second->dtype()))
      return of_arrays(function, *first, *second, target, where);
    return of_arrays(function, astype(*first, dtype, where), astype(*second, dtype, where), target, where);
  });
}

Array& in_place(BinaryFunction function, Array& target, const Operand& b) {
  const Where where = ArrayAccess::where(b);
  return checked_call(Binary(function).name(), where, [&]() -> Array& {
    const DType dtype = working_type(function, target, b);
    if (const Array* operand = ArrayAccess::array(b)) check_parameter_update(target, *operand);
    if (dtype == target.dtype()) {
      arithmetic(function, target, b, target);
      return target;
    }
    require(is_floating(dtype) == is_floating(target.dtype()) && target.dtype() != DType::boolean,
            "the result is {}, which the {} target {} cannot hold", to_string(dtype),
            to_string(target.dtype()), target.shape());
    return target.assign(binary(function, target, b), where);
  });
}

/// Returns a branch of `where` as an array. A number that the type cannot hold wraps around, as in
/// arithmetic.
Array branch_of(const Operand& operand, const ArrayOptions& options) {
  if (const Array* given = ArrayAccess::array(operand)) return astype(*given, options.dtype);
  const double number = ArrayAccess::number(operand);
  if (is_floating(options.dtype) || (number >= 0 && number <= UINT8_MAX)) return full({}, number, options);
  const ArrayOptions widest{DType::int64, options.device};
  if (std::abs(number) < kExactIntegers) return astype(full({}, number, widest), options.dtype);
  const std::int64_t whole = ArrayAccess::whole(operand);
  require(options.dtype == DType::int64, "{} does not fit {}", whole, to_string(options.dtype));
  return array(std::span(&whole, 1), {}, options.device);
}

/// Tests the magnitude of floats in one pass. Other types pass as a finite float would.
template <typename Test>
Array test_magnitude(std::string_view name, const Array& x, Where where, Test /*test*/) {
  static const Formula* const formula = new Formula(std::string(name), [](std::span<const Array> operands) {
    return std::vector{Test()(abs(operands[0]), std::numeric_limits<double>::infinity())};
  });
  return composed(name, {x}, where, [&] { return (*formula)({&x, 1})[0]; });
}

Array logical(std::string_view name, BinaryFunction function, const Array& a, const Array& b, Where where) {
  return composed(name, {a, b}, where,
                  [&] { return binary(function, astype(a, DType::boolean), astype(b, DType::boolean)); });
}

/// Returns the function that the operator `symbol` applies to operands of this type.
BinaryFunction on_bits(std::string_view symbol, const Operand& a, const Operand& b) {
  using enum BinaryFunction;
  return checked_call(symbol, ArrayAccess::where(b), [&] {
    const DType dtype = common_type(a, b);
    require(!is_floating(dtype),
            "needs booleans or integers, but got {}; compare first, as in (x > 0) & (x < 1)",
            to_string(dtype));
    if (dtype == DType::boolean) return symbol == "&" ? minimum : symbol == "|" ? maximum : not_equal;
    return symbol == "&" ? bitwise_and : symbol == "|" ? bitwise_or : bitwise_xor;
  });
}

}  // namespace

DType common_type(const Operand& a, const Operand& b) {
  const Array* first = ArrayAccess::array(a);
  const Array* second = ArrayAccess::array(b);
  if (first != nullptr && second != nullptr) return promote_types(first->dtype(), second->dtype());
  if (first == nullptr && second == nullptr) return promote_types(ArrayAccess::kind(a), ArrayAccess::kind(b));
  const DType dtype = (first != nullptr ? first : second)->dtype();
  const DType kind = ArrayAccess::kind(first != nullptr ? b : a);
  return dtype == DType::boolean || (is_floating(kind) && !is_floating(dtype)) ? kind : dtype;
}

Array binary(BinaryFunction function, const Operand& a, const Operand& b) {
  return arithmetic(function, a, b, {});
}

}  // namespace detail

using detail::ArrayAccess;
using detail::binary;
using detail::BinaryFunction;
using detail::composed;

Array operator+(const Operand& a, const Operand& b) { return binary(BinaryFunction::add, a, b); }
Array operator-(const Operand& a, const Operand& b) { return binary(BinaryFunction::subtract, a, b); }
Array operator*(const Operand& a, const Operand& b) { return binary(BinaryFunction::multiply, a, b); }
Array operator/(const Operand& a, const Operand& b) { return binary(BinaryFunction::divide, a, b); }
Array operator==(const Operand& a, const Operand& b) { return binary(BinaryFunction::equal, a, b); }
Array operator!=(const Operand& a, const Operand& b) { return binary(BinaryFunction::not_equal, a, b); }
Array operator<(const Operand& a, const Operand& b) { return binary(BinaryFunction::less, a, b); }
Array operator<=(const Operand& a, const Operand& b) { return binary(BinaryFunction::less_equal, a, b); }
Array operator>(const Operand& a, const Operand& b) { return binary(BinaryFunction::greater, a, b); }
Array operator>=(const Operand& a, const Operand& b) { return binary(BinaryFunction::greater_equal, a, b); }
Array floor_divide(const Operand& a, const Operand& b) { return binary(BinaryFunction::floor_divide, a, b); }
Array remainder(const Operand& a, const Operand& b) { return binary(BinaryFunction::remainder, a, b); }
Array operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
Array operator&(const Operand& a, const Operand& b) { return binary(detail::on_bits("&", a, b), a, b); }
Array operator|(const Operand& a, const Operand& b) { return binary(detail::on_bits("|", a, b), a, b); }
Array operator^(const Operand& a, const Operand& b) { return binary(detail::on_bits("^", a, b), a, b); }
Array operator~(const Operand& x) {
  const BinaryFunction flips = detail::on_bits("~", false, x);
  if (flips == BinaryFunction::not_equal) return !x;
  return binary(flips, detail::common_type(false, x) == DType::uint8 ? UINT8_MAX : -1, x);
}
Array operator!(const Operand& x) { return binary(BinaryFunction::equal, false, x); }
Array maximum(const Operand& a, const Operand& b) { return binary(BinaryFunction::maximum, a, b); }
Array minimum(const Operand& a, const Operand& b) { return binary(BinaryFunction::minimum, a, b); }
Array arctan2(const Operand& y, const Operand& x) { return binary(BinaryFunction::arctan2, y, x); }
Array power(const Operand& base, const Operand& exponent) {
  return binary(BinaryFunction::power, base, exponent);
}

Array& operator+=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::add, target, b);
}
Array& operator-=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::subtract, target, b);
}
Array& operator*=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::multiply, target, b);
}
Array& operator/=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::divide, target, b);
}
Array& operator%=(Array& target, const Operand& b) {
  return detail::in_place(BinaryFunction::remainder, target, b);
}
Array& operator&=(Array& target, const Operand& b) {
  return detail::in_place(detail::on_bits("&", target, b), target, b);
}
Array& operator|=(Array& target, const Operand& b) {
  return detail::in_place(detail::on_bits("|", target, b), target, b);
}
Array& operator^=(Array& target, const Operand& b) {
  return detail::in_place(detail::on_bits("^", target, b), target, b);
}

Array clip(const Array& x, const Operand& low, const Operand& high) {
  return composed("clip", {x}, ArrayAccess::where(high), [&] {
    const auto decompose = [&] { return minimum(maximum(x, low), high); };
    if (ArrayAccess::array(low) != nullptr || ArrayAccess::array(high) != nullptr) return decompose();
    return detail::composite(
        "clip", {x}, {{"low", ArrayAccess::number(low)}, {"high", ArrayAccess::number(high)}}, decompose);
  });
}

Array where(const Array& condition, const Operand& a, const Operand& b) {
  return composed("where", {condition}, ArrayAccess::where(b), [&] {
    const auto array_of = [](const Operand& each) {
      return ArrayAccess::array(each) != nullptr ? *ArrayAccess::array(each) : Array();
    };
    return detail::composite("where", {condition, array_of(a), array_of(b)},
                             {{"a", ArrayAccess::number(a)}, {"b", ArrayAccess::number(b)}}, [&] {
                               const ArrayOptions options{detail::common_type(a, b), condition.device()};
                               return detail::apply(detail::Select(), {astype(condition, DType::boolean),
                                                                       detail::branch_of(a, options),
                                                                       detail::branch_of(b, options)});
                             });
  });
}

Array logical_and(const Array& a, const Array& b, Where where) {
  return detail::logical("logical_and", BinaryFunction::minimum, a, b, where);
}
Array logical_or(const Array& a, const Array& b, Where where) {
  return detail::logical("logical_or", BinaryFunction::maximum, a, b, where);
}
Array logical_xor(const Array& a, const Array& b, Where where) {
  return detail::logical("logical_xor", BinaryFunction::not_equal, a, b, where);
}
Array logical_not(const Array& x, Where where) {
  return composed("logical_not", {x}, where, [&] { return x == false; });
}

Array isnan(const Array& x, Where where) {
  return composed("isnan", {x}, where, [&] { return binary(BinaryFunction::not_equal, x, x); });
}
Array isinf(const Array& x, Where where) {
  return detail::test_magnitude("isinf", x, where,
                                [](const Array& size, double limit) { return size == limit; });
}
Array isfinite(const Array& x, Where where) {
  return detail::test_magnitude("isfinite", x, where,
                                [](const Array& size, double limit) { return size < limit; });
}

}  // namespace sluice
