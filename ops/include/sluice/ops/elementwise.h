// These operators are element-wise, with NumPy's broadcasting.
//
// Two arrays are promoted with `promote_types`. A scalar takes the type of the other operand, except that a
// floating-point scalar makes integers float32, and an integer scalar makes booleans int64. Division, and the
// functions whose results are fractional, turn integers into float32.
#pragma once

#include <sluice/operand.h>

namespace sluice {

/// These add, subtract, multiply, divide and negate. `/` is true division, even of integers.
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

/// Raises `base` to `exponent`. For integer operands, a negative exponent gives the quotient rounded toward
/// 0.
Array power(const Operand& base, const Operand& exponent);
/// These round the quotient down, so the remainder has the sign of `b`. Integers divided by 0 give 0.
Array floor_divide(const Operand& a, const Operand& b);
Array remainder(const Operand& a, const Operand& b);
/// Returns the angle of the point (x, y), from −π to π.
Array arctan2(const Operand& y, const Operand& x);
/// These return the larger or the smaller operand, and propagate NaN. Two arrays that tie share the gradient;
/// an array that ties with a scalar takes all.
Array maximum(const Operand& a, const Operand& b);
Array minimum(const Operand& a, const Operand& b);
/// Limits x to the range from `low` to `high`.
Array clip(const Array& x, const Operand& low, const Operand& high);
/// Returns `a` where `condition` is not 0, and `b` elsewhere.
Array where(const Array& condition, const Operand& a, const Operand& b);

/// These compare their operands, and return booleans.
Array operator==(const Operand& a, const Operand& b);
Array operator!=(const Operand& a, const Operand& b);
Array operator<(const Operand& a, const Operand& b);
Array operator<=(const Operand& a, const Operand& b);
Array operator>(const Operand& a, const Operand& b);
Array operator>=(const Operand& a, const Operand& b);
/// These combine conditions, in which any value but 0 is true, and return booleans.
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

/// These return the magnitude, the sign as −1, 0 or 1, and x². They keep the input's type.
Array abs(const Array& x, Where where = Where::current());
Array sign(const Array& x, Where where = Where::current());
Array square(const Array& x, Where where = Where::current());
/// These round down or up, and keep the input's type.
Array floor(const Array& x, Where where = Where::current());
Array ceil(const Array& x, Where where = Where::current());
/// Rounds to the nearest integer, with ties to even.
Array round(const Array& x, Where where = Where::current());

/// Returns the square root.
Array sqrt(const Array& x, Where where = Where::current());
/// Returns 1 / sqrt(x).
Array rsqrt(const Array& x, Where where = Where::current());
/// Returns eˣ.
Array exp(const Array& x, Where where = Where::current());
/// Returns eˣ − 1, and stays accurate near 0.
Array expm1(const Array& x, Where where = Where::current());
/// These return the logarithm to the base e, 2 or 10.
Array log(const Array& x, Where where = Where::current());
Array log2(const Array& x, Where where = Where::current());
Array log10(const Array& x, Where where = Where::current());
/// Returns log(1 + x), and stays accurate near 0.
Array log1p(const Array& x, Where where = Where::current());
/// These are the trigonometric functions and their inverses, in radians.
Array sin(const Array& x, Where where = Where::current());
Array cos(const Array& x, Where where = Where::current());
Array tan(const Array& x, Where where = Where::current());
Array arcsin(const Array& x, Where where = Where::current());
Array arccos(const Array& x, Where where = Where::current());
Array arctan(const Array& x, Where where = Where::current());
/// These are the hyperbolic functions.
Array sinh(const Array& x, Where where = Where::current());
Array cosh(const Array& x, Where where = Where::current());
Array tanh(const Array& x, Where where = Where::current());
/// Returns the error function.
Array erf(const Array& x, Where where = Where::current());
/// Returns the logarithm of the gamma function's magnitude. It is worked out in float64.
Array lgamma(const Array& x, Where where = Where::current());

}  // namespace sluice
