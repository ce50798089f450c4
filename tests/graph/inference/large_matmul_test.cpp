// Products of the sizes at which a CPU with AVX2 takes another kernel.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "tests/support/arrays.h"

namespace sluice::testing {
namespace {

/// Their sums are exact in any order.
Array small_integers(const Shape& shape) { return astype(randint(-3, 4, shape), DType::float32); }

/// Counts the elements of a sample, the first and the last among them, that differ from `finish(sum, place)`
/// where the sum is that of a·b.
template <typename Finish>
int mistakes(const Array& result, const Array& a, const Array& b, Finish finish) {
  const Floats found = values(result);
  const Floats left = values(a);
  const Floats right = values(b);
  const std::int64_t depth = b.shape()[0];
  const std::int64_t columns = b.shape()[1];
  constexpr std::int64_t kSamples = 1000;
  int count = 0;
  for (std::int64_t sample = 0; sample <= kSamples; ++sample) {
    const std::int64_t place = (result.size() - 1) * sample / kSamples;
    float sum = 0;
    for (std::int64_t k = 0; k < depth; ++k)
      sum += left[(place / columns * depth) + k] * right[(k * columns) + (place % columns)];
    if (found[place] != finish(sum, place)) ++count;
  }
  return count;
}

TEST_CASE("large products and their gradients agree with plain loops", "[kernels]") {
  const OnDevice host(cpu());
  seed(1);
  const Array a = parameter(small_integers({731, 727}));
  const Array b = parameter(small_integers({727, 733}));
  const Array outer = small_integers({731, 733});
  const Array product = matmul(a, b);
  const std::vector<Array> gradients = grad(sum(product * outer), {a, b});
  const auto as_it_is = [](float sum, std::int64_t /*place*/) { return sum; };
  CHECK(mistakes(product, a, b, as_it_is) == 0);
  CHECK(mistakes(gradients[0], outer, transpose(b), as_it_is) == 0);
  CHECK(mistakes(gradients[1], transpose(a), outer, as_it_is) == 0);
}

TEST_CASE("a large product takes a bias, a sum and a ReLU, which keeps a NaN", "[kernels]") {
  const OnDevice host(cpu());
  seed(2);
  const Array x = small_integers({1031, 513});
  const Array weight = small_integers({515, 513});
  const Array bias = small_integers({515});
  const Array addend = small_integers({1031, 515});
  const auto layer = compile([&](const Array& in) { return relu(linear(in, weight, bias) + addend); });
  const Floats biases = values(bias);
  const Floats addends = values(addend);
  CHECK(mistakes(layer(x), x, transpose(weight), [&](float sum, std::int64_t place) {
          return std::max(0.0F, sum + biases[place % bias.size()] + addends[place]);
        }) == 0);
  CHECK(layer.dump().find("relu=1") != std::string::npos);
  CHECK(std::isnan(sum(layer(full(x.shape(), NAN))).item<float>()));
}

}  // namespace
}  // namespace sluice::testing
