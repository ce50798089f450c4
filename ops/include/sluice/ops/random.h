// A draw's values depend only on the seed and on how many draws the program has made since it was
// set: not on the number of workers, nor on whether the code is eager or compiled.
#pragma once

#include <sluice/array.h>

namespace sluice {

/// Restarts the process's sequence of draws. The first seed is 0.
void seed(std::uint64_t value);

/// float32, uniform on [0, 1).
Array rand(const Shape& shape, Device device = default_device(), Where where = Where::current());
/// float32, normal with mean 0 and variance 1.
Array randn(const Shape& shape, Device device = default_device(), Where where = Where::current());

}  // namespace sluice
