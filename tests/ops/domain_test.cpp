// A value outside an operator's domain is an error that names it.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/support/arrays.h"

namespace sluice::testing::domain_test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// Eager and compiled, with the bad values in each type of float.
void check_refused(const Array& bad, const std::function<Array(const Array&)>& call,
                   const std::string& named) {
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    CAPTURE(dtype);
    const Array x = astype(bad, dtype);
    CHECK_THAT(error_of([&] { call(x).wait(); }), ContainsSubstring(named));
    CHECK_THAT(error_of([&] { compile([&](const Array& given) { return call(given); })(x).wait(); }),
               ContainsSubstring(named));
  }
  CHECK_NOTHROW(wait_all());
}

TEST_CASE("binary cross entropy names a probability or a target outside [0, 1]") {
  const Array fair = full({3}, 0.5);
  const auto of_probabilities = [&](const Array& p) { return binary_cross_entropy(p, fair); };
  check_refused(array({0, 2.5, 1}), of_probabilities, "the probability 2.5 is not from 0 to 1");
  check_refused(array({0, -0.25, 1}), of_probabilities, "the probability -0.25");
  for (const auto& [target, named] :
       {std::pair{2.0F, "target 2 "}, {-1.0F, "target -1 "}, {NAN, "target nan "}}) {
    const Array targets = array({0, target, 1});
    check_refused(targets, [&](const Array& y) { return binary_cross_entropy(fair, y); }, named);
    check_refused(targets, [&](const Array& y) { return binary_cross_entropy_with_logits(fair, y); }, named);
  }
}

TEST_CASE("a prediction of NaN is a loss of NaN, and no error") {
  const Array x = array({0.5, NAN});
  for (const Array& y : {zeros({2}), ones({2})}) {
    for (const Array& loss : {binary_cross_entropy(x, y), binary_cross_entropy_with_logits(x, y),
                              l1_loss(x, y), mse_loss(x, y), huber_loss(x, y), cross_entropy(x, zeros({}))}) {
      CHECK(std::isnan(loss.item<float>()));
    }
  }
}

TEST_CASE("draws name a probability or a logit that gives no distribution") {
  const auto toss = [](const Array& p) { return bernoulli(p); };
  check_refused(array({0, 1.5, 1}), toss, "the probability 1.5");
  check_refused(array({0, NAN, 1}), toss, "the probability nan");
  const auto pick = [](const Array& logits) { return categorical(logits); };
  check_refused(array({0, 1, NAN, 2}, {2, 2}), pick, "logit nan");
  check_refused(array({0, 1, INFINITY, 2}, {2, 2}), pick, "logit inf");
  check_refused(array({0, 1, -INFINITY, -INFINITY}, {2, 2}), pick, "logit -inf");
  CHECK_THAT(error_of([] { normal(NAN, 1, {2}); }), ContainsSubstring("nan"));
  CHECK_THAT(error_of([] { uniform(0, INFINITY, {2}); }), ContainsSubstring("inf"));
}

TEST_CASE("cross entropy of doubles names a label that is not whole") {
  const auto loss = [](const Array& labels) {
    return cross_entropy(zeros({2, 3}, {DType::float64}), labels);
  };
  check_refused(array({0, 1.5}), loss, "label 1.5");
  check_refused(array({0, NAN}), loss, "label nan");
}

TEST_CASE("integers are drawn only in a type that holds them all") {
  CHECK_THAT(error_of([] { randint(0, 257, {2}, {DType::uint8}); }),
             ContainsSubstring("uint8 does not hold"));
  CHECK_THROWS_AS(randint(-1, 2, {2}, {DType::uint8}), Error);
  CHECK_THROWS_AS(randint(0, 1LL << 32U, {2}, {DType::int32}), Error);
  CHECK_THROWS_AS(randint(0, 3, {2}, {DType::boolean}), Error);
  CHECK_THROWS_AS(randint(0, 1000, {2}, {DType::bfloat16}), Error);
  CHECK_THROWS_AS(permutation(300, {DType::uint8}), Error);
  CHECK(max(randint(0, 256, {9000}, {DType::uint8})).item<std::int64_t>() == 255);
  CHECK(randint(INT32_MIN, INT32_MIN + 1LL, {}, {DType::int32}).item<std::int64_t>() == INT32_MIN);
}

}  // namespace
}  // namespace sluice::testing::domain_test
