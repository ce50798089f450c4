// Making and comparing arrays in tests. `main.cpp` sets the default device for the whole run.
#pragma once

#include <sluice/array.h>

#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace sluice::testing {

using Floats = std::vector<float>;

/// Unlike the standard's distributions, it gives the same numbers with every library.
class Generator {
 public:
  explicit Generator(std::uint32_t seed) : bits_(seed) {}

  /// Uniform on [low, high).
  double uniform(double low, double high) {
    return low + ((high - low) * static_cast<double>(bits_()) * 0x1p-32);
  }
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(bits_()) % bound; }
  /// Uniform on [-1, 1).
  Array array(const Shape& shape);
  Array labels(std::int64_t count, std::int64_t classes);

 private:
  std::mt19937 bits_;
};

inline Floats values(const Array& array) { return array.to_vector<float>(); }

/// The largest difference, over the largest finite expected value. It is infinite unless the sizes
/// agree, and the NaNs and infinities too.
double relative_error(const Floats& actual, const std::vector<double>& expected);
double relative_error(const Array& actual, const Array& expected);

/// What `call` throws as an `Error`, or nothing.
std::string error_of(const std::function<void()>& call);
/// How an error ends if it is put down to the caller's line, or to one `lines_above` it.
std::string here(int lines_above = 0, Where where = Where::current());

bool on_simulated_gpu();
bool on_real_gpu();
/// A real GPU may round a convolution's operands to TF32, and Winograd's algorithm loses a few bits.
inline double convolution_tolerance() { return on_real_gpu() ? 3e-3 : 5e-5; }

}  // namespace sluice::testing
