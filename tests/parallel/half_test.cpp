// The oracle is the formats' definition: the nearest value, and of two the one with an even code.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>

#include "ops/kernel/half.h"

namespace sluice::detail::half_test {
namespace {

template <auto Encode, auto Decode>
void check_format(unsigned fraction_bits, int bias) {
  const auto value_of = [&](std::uint32_t code) {
    const int exponent = static_cast<int>(code >> fraction_bits);
    const double fraction = std::ldexp(code & ((1U << fraction_bits) - 1), -static_cast<int>(fraction_bits));
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  };
  const std::uint32_t infinity = (2U * bias + 1) << fraction_bits;
  int wrong = 0;
  for (std::uint32_t code = 0; code < infinity; ++code) {
    const auto value = static_cast<float>(value_of(code));
    const auto tie = static_cast<float>((value_of(code) + value_of(code + 1)) / 2);
    const bool right = Decode(code) == value && Decode(code | 0x8000U) == -value && Encode(value) == code &&
                       Encode(-value) == (code | 0x8000U) && Encode(std::nextafter(tie, 0.0F)) == code &&
                       Encode(tie) == code + (code & 1U) && Encode(std::nextafter(tie, INFINITY)) == code + 1;
    wrong += right ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(Encode(INFINITY) == infinity);
  CHECK(Encode(std::numeric_limits<float>::max()) == infinity);
  CHECK(Decode(infinity) == INFINITY);
  CHECK(std::isnan(Decode(Encode(NAN))));
}

TEST_CASE("float16 rounds every value to the nearest") { check_format<to_float16, from_float16>(10, 15); }
TEST_CASE("bfloat16 rounds every value to the nearest") { check_format<to_bfloat16, from_bfloat16>(7, 127); }

}  // namespace
}  // namespace sluice::detail::half_test
