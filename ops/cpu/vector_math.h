// glibc has vector versions of these functions, accurate to 4 ULP, but declares them only under -ffast-math.
// With these declarations the compiler vectorises a loop that calls them. Elsewhere such a loop stays scalar.
#pragma once

#include <cmath>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#if __GLIBC_PREREQ(2, 35)
#define SLUICE_VECTOR_FUNCTION(name, Real) extern "C" [[gnu::simd("notinbranch")]] Real name(Real) noexcept
#define SLUICE_VECTOR_FUNCTIONS(name)   \
  SLUICE_VECTOR_FUNCTION(name, double); \
  SLUICE_VECTOR_FUNCTION(name##f, float)

SLUICE_VECTOR_FUNCTIONS(exp);
SLUICE_VECTOR_FUNCTIONS(expm1);
SLUICE_VECTOR_FUNCTIONS(log);
SLUICE_VECTOR_FUNCTIONS(log1p);
SLUICE_VECTOR_FUNCTIONS(sin);
SLUICE_VECTOR_FUNCTIONS(cos);
SLUICE_VECTOR_FUNCTIONS(tan);
SLUICE_VECTOR_FUNCTIONS(asin);
SLUICE_VECTOR_FUNCTIONS(acos);
SLUICE_VECTOR_FUNCTIONS(atan);
SLUICE_VECTOR_FUNCTIONS(sinh);
SLUICE_VECTOR_FUNCTIONS(cosh);
SLUICE_VECTOR_FUNCTIONS(tanh);
SLUICE_VECTOR_FUNCTIONS(erf);
SLUICE_VECTOR_FUNCTIONS(erfc);
extern "C" [[gnu::simd("notinbranch")]] double pow(double, double) noexcept;
extern "C" [[gnu::simd("notinbranch")]] double atan2(double, double) noexcept;
extern "C" [[gnu::simd("notinbranch")]] float atan2f(float, float) noexcept;

#undef SLUICE_VECTOR_FUNCTIONS
#undef SLUICE_VECTOR_FUNCTION
#endif
#endif
