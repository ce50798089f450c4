// Element-wise arithmetic on float32 arrays, with NumPy's broadcasting.
#pragma once

#include <sluice/array.h>

#include <type_traits>

namespace sluice {

/// An array or a number beside an arithmetic operator, which has no argument to carry the line of
/// the call. It is only ever made implicitly.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Array& array, Where where = Where::current()) : array_(&array), where_(where) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number, Where where = Where::current())
      : number_(static_cast<double>(number)), where_(where) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend struct detail::ArrayAccess;
  const Array* array_ = nullptr;
  double number_ = 0;
  Where where_;
};

Array operator+(const Operand& a, const Operand& b);
Array operator-(const Operand& a, const Operand& b);
Array operator*(const Operand& a, const Operand& b);
Array operator/(const Operand& a, const Operand& b);
Array operator-(const Operand& x);

/// These write into `target`, for every handle to it. The write is differentiated unless `target`
/// is a parameter.
Array& operator+=(Array& target, const Operand& b);
Array& operator-=(Array& target, const Operand& b);
Array& operator*=(Array& target, const Operand& b);
Array& operator/=(Array& target, const Operand& b);

Array square(const Array& x, Where where = Where::current());
Array sqrt(const Array& x, Where where = Where::current());
Array exp(const Array& x, Where where = Where::current());
Array log(const Array& x, Where where = Where::current());
Array tanh(const Array& x, Where where = Where::current());
/// max(x, 0). NaN stays NaN.
Array relu(const Array& x, Where where = Where::current());

}  // namespace sluice
