// These operators are element-wise, with NumPy's broadcasting.
//
// Two arrays are promoted with `promote_types`. A scalar takes the type of the other operand, except that a
// floating-point scalar makes integers float32, and an integer scalar makes booleans int64. Division, and the
// functions whose results are fractional, turn integers into float32.
#pragma once

#include <sluice/operand.h>

namespace sluice {

Array operator+(const Operand& a, const Operand& b);
Array operator-(const Operand& a, const Operand& b);
Array operator*(const Operand& a, const Operand& b);
Array operator/(const Operand& a, const Operand& b);
Array operator-(const Operand& x);
/// This is `remainder`, so unlike C++'s the result has the sign of `b`.
Array operator%(const Operand& a, const Operand& b);

/// These write into `target`, for every handle to it, and keep its type, so an array of integers cannot take
/// floats. The write is differentiated unless `target` is a parameter.
Array& operator+=(Array& target, const Operand& b);
Array& operator-=(Array& target, const Operand& b);
Array& operator*=(Array& target, const Operand& b);
Array& operator/=(Array& target, const Operand& b);
Array& operator%=(Array& target, const Operand& b);

/// For integer operands, a negative exponent gives the quotient rounded toward 0.
Array power(const Operand& base, const Operand& exponent);
/// These round the quotient down, so the remainder has the sign of `b`. Integers divided by 0 give 0.
Array floor_divide(const Operand& a, const Operand& b);
Array remainder(const Operand& a, const Operand& b);
Array arctan2(const Operand& y, const Operand& x);
/// These propagate NaN. Two arrays that tie share the gradient; an array that ties with a scalar takes all.
Array maximum(const Operand& a, const Operand& b);
Array minimum(const Operand& a, const Operand& b);
Array clip(const Array& x, const Operand& low, const Operand& high);
/// Returns `a` where `condition` is not 0, and `b` elsewhere.
Array where(const Array& condition, const Operand& a, const Operand& b);

/// These return boolean arrays.
Array operator==(const Operand& a, const Operand& b);
Array operator!=(const Operand& a, const Operand& b);
Array operator<(const Operand& a, const Operand& b);
Array operator<=(const Operand& a, const Operand& b);
Array operator>(const Operand& a, const Operand& b);
Array operator>=(const Operand& a, const Operand& b);
Array logical_and(const Array& a, const Array& b, Where where = Where::current());
Array logical_or(const Array& a, const Array& b, Where where = Where::current());
Array logical_xor(const Array& a, const Array& b, Where where = Where::current());
Array logical_not(const Array& x, Where where = Where::current());
/// These work on each bit of integers, and so are the logical operators on booleans. They refuse floats.
Array operator&(const Operand& a, const Operand& b);
Array operator|(const Operand& a, const Operand& b);
Array operator^(const Operand& a, const Operand& b);
Array operator~(const Operand& x);
/// These are `&`, `|` and `^` in place, and write into `target` as `+=` does.
Array& operator&=(Array& target, const Operand& b);
Array& operator|=(Array& target, const Operand& b);
Array& operator^=(Array& target, const Operand& b);
/// Returns booleans that are true where x, of any type, is 0.
Array operator!(const Operand& x);
/// These return booleans that say whether each element is NaN, is infinite, or is neither.
Array isnan(const Array& x, Where where = Where::current());
Array isinf(const Array& x, Where where = Where::current());
Array isfinite(const Array& x, Where where = Where::current());

/// These keep the input's type.
Array abs(const Array& x, Where where = Where::current());
Array sign(const Array& x, Where where = Where::current());
Array square(const Array& x, Where where = Where::current());
Array floor(const Array& x, Where where = Where::current());
Array ceil(const Array& x, Where where = Where::current());
/// Rounds to the nearest integer, with ties to even.
Array round(const Array& x, Where where = Where::current());

Array sqrt(const Array& x, Where where = Where::current());
/// Returns 1 / sqrt(x).
Array rsqrt(const Array& x, Where where = Where::current());
Array exp(const Array& x, Where where = Where::current());
Array expm1(const Array& x, Where where = Where::current());
Array log(const Array& x, Where where = Where::current());
Array log2(const Array& x, Where where = Where::current());
Array log10(const Array& x, Where where = Where::current());
Array log1p(const Array& x, Where where = Where::current());
Array sin(const Array& x, Where where = Where::current());
Array cos(const Array& x, Where where = Where::current());
Array tan(const Array& x, Where where = Where::current());
Array arcsin(const Array& x, Where where = Where::current());
Array arccos(const Array& x, Where where = Where::current());
Array arctan(const Array& x, Where where = Where::current());
Array sinh(const Array& x, Where where = Where::current());
Array cosh(const Array& x, Where where = Where::current());
Array tanh(const Array& x, Where where = Where::current());
Array erf(const Array& x, Where where = Where::current());
/// Returns the logarithm of the gamma function's magnitude. It is worked out in float64.
Array lgamma(const Array& x, Where where = Where::current());

}  // namespace sluice
