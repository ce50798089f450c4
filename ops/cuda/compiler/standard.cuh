// NVRTC has no standard library. This declares the little of it that the embedded headers use.
#pragma once

#define INT64_MAX 9223372036854775807LL
#define INT32_MAX 2147483647
#define UINT8_MAX 255
#define INFINITY __int_as_float(0x7f800000)

namespace std {

using size_t = decltype(sizeof 0);
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
class string;
class ostream;

template <typename A, typename B>
inline constexpr bool is_same_v = false;
template <typename T>
inline constexpr bool is_same_v<T, T> = true;
template <typename T>
inline constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;
template <typename T>
inline constexpr bool is_signed_v = is_floating_point_v<T> || is_same_v<T, int32_t> || is_same_v<T, int64_t>;
template <typename T>
inline constexpr bool is_integral_v = !is_floating_point_v<T> && requires(T x) { x % x; };

template <bool Holds, typename A, typename B>
struct conditional {
  using type = A;
};
template <typename A, typename B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool Holds, typename A, typename B>
using conditional_t = typename conditional<Holds, A, B>::type;

template <typename T>
struct remove_pointer;
template <typename T>
struct remove_pointer<T*> {
  using type = T;
};
template <typename T>
using remove_pointer_t = typename remove_pointer<T>::type;

using ::acos, ::asin, ::atan, ::atan2, ::ceil, ::cos, ::cosh, ::erf, ::erfc, ::exp, ::expm1, ::fabs, ::floor,
    ::fmod, ::log, ::log1p, ::memcpy, ::pow, ::rint, ::sin, ::sinh, ::sqrt, ::tan, ::tanh;

}  // namespace std
