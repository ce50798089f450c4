#pragma once

#include <sluice/array.h>

#include <concepts>
#include <type_traits>

namespace sluice {

/// Holds an array or a scalar. It also carries the source line of the call, for which an overloaded
/// arithmetic operator has no parameter. It is only ever constructed implicitly.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Array& array, Where where = Where::current()) : array_(&array), where_(where) {}
  template <std::same_as<ArraySelection> Selection>
  Operand(const Selection& selection, Where where = Where::current())
      : array_(&selection.values()), where_(where) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number, Where where = Where::current())
      : number_(static_cast<double>(number)), where_(where) {
    if constexpr (std::is_integral_v<Number>) {
      whole_ = static_cast<std::int64_t>(number);
      kind_ = std::is_same_v<Number, bool> ? DType::boolean : DType::int64;
    }
  }
  // NOLINTEND(google-explicit-constructor)

 private:
  friend struct detail::ArrayAccess;
  const Array* array_ = nullptr;
  double number_ = 0;
  std::int64_t whole_ = 0;
  DType kind_ = DType::float32;
  Where where_;
};

}  // namespace sluice
