// A draw's values depend only on the seed and on how many draws the program has made since it was
// set: not on the number of workers, nor on whether the code is eager or compiled.
#pragma once

#include <sluice/ops/creation.h>

namespace sluice {

/// Restarts the sequence of draws that all threads share or, in a rank of `parallel::launch`, that rank's
/// own. The first seed is 0. Throws inside a compiled function.
void seed(std::uint64_t value);

/// Draws uniformly from [0, 1). 16-bit floats are drawn in float32 and rounded, and float64 gets 53 bits.
Array rand(const Shape& shape, const ArrayOptions& options = {}, Where where = Where::current());
/// Draws from the normal distribution with mean 0 and variance 1.
Array randn(const Shape& shape, const ArrayOptions& options = {}, Where where = Where::current());

/// These draw an array with the shape, type and device of `x`.
Array rand_like(const Array& x, Where where = Where::current());
Array randn_like(const Array& x, Where where = Where::current());
/// Draws uniformly from [low, high). The values stay in that range after rounding.
Array uniform(double low, double high, const Shape& shape, const ArrayOptions& options = {},
              Where where = Where::current());
/// Draws from the normal distribution with this mean and standard deviation.
Array normal(double mean, double deviation, const Shape& shape, const ArrayOptions& options = {},
             Where where = Where::current());
/// Draws from the exponential distribution with this mean.
Array exponential(double mean, const Shape& shape, const ArrayOptions& options = {},
                  Where where = Where::current());

/// Draws uniformly from [low, high), which may hold up to 2³² integers. The type must hold them all.
Array randint(std::int64_t low, std::int64_t high, const Shape& shape, const IntegerOptions& options = {},
              Where where = Where::current());
/// Returns a random permutation of the integers below `count`.
Array permutation(std::int64_t count, const IntegerOptions& options = {}, Where where = Where::current());
/// Returns booleans, each true with its given probability. A probability outside [0, 1] fails the operator,
/// and the next wait throws an error that names it.
Array bernoulli(const Array& probabilities, Where where = Where::current());
/// Draws an int64 index along the last axis, with the probabilities softmax(logits). A row that has a NaN or
/// +∞, or only −∞, fails the operator, and the next wait throws.
Array categorical(const Array& logits, Where where = Where::current());

/// Zeros each element with this probability, and scales the others so that the mean is kept. Unlike
/// `nn::Dropout`, it has no evaluation mode.
Array dropout(const Array& x, double probability, Where where = Where::current());

}  // namespace sluice
