// Which steps the fuser joins, and that their results are those of one operator at a time.
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/support/arrays.h"
#include "tests/support/dump.h"
#include "tests/support/expressions.h"

namespace sluice::testing::fusion_test {
namespace {

using Arrays = std::vector<Array>;

TEST_CASE("fused expressions give the results of eager calls, at sizes that end inside a vector or a tile") {
  const Shape shape =
      GENERATE(Shape{1, 1}, Shape{3, 5}, Shape{70, 1}, Shape{33, 64}, Shape{9, 4099}, Shape{2051, 7});
  const Array x = parameter(Generator(1).array(shape));
  for (const auto& [name, function, tolerance] : sample_expressions()) {
    const Arrays expected = function(x);
    const Arrays found = compile(function)(x);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(name, shape, i);
      CHECK(relative_error(found[i], expected[i]) < tolerance);
    }
  }
}

TEST_CASE("a DAG with broadcasts, casts and a selection is one step, and needs no buffer") {
  const Array row = Generator(2).array({64});
  const Dump dump(
      [&](const Array& x) {
        const Array shifted = x - row;
        return astype(where(shifted > 0, tanh(shifted), shifted * x) + astype(x < row, DType::float32),
                      DType::float16);
      },
      Generator(1).array({32, 64}));
  CHECK(dump.operators() == Lines{"fused"});
  CHECK(dump.memory().arena == 0);
}

TEST_CASE("several sums over one domain take the pass that computes their terms") {
  const Dump dump([](const Array& x) { return std::array{sum(exp(x) * x), mean(abs(x))}; },
                  Generator(1).array({32, 64}));
  CHECK(dump.operators() == Lines{"fused"});
}

TEST_CASE("a sum joins an earlier one of the same array, though that has been used in between") {
  const auto ratio = [](const Array& x) {
    const Array below = sum(sigmoid(x), {.axes = {1}}) + 1;
    return sum(sigmoid(x) * x, {.axes = {1}}) / below;
  };
  const Array x = Generator(1).array({32, 64});
  CHECK(Dump(ratio, x).operators() == Lines{"fused", "fused"});
  CHECK(relative_error(compile(ratio)(x), ratio(x)) < 1e-6);
}

TEST_CASE("on the CPU, what follows a matmul runs on its tiles") {
  const OnDevice host(cpu());
  const Array weight = Generator(2).array({100, 48});
  const Array gate = Generator(3).array({70, 1});
  const auto layer = [&](const Array& x) { return silu(linear(x, weight)) * gate; };
  const Array x = Generator(1).array({70, 48});
  CHECK(Dump(layer, x).operators().size() == 1);
  CHECK(relative_error(compile(layer)(x), layer(x)) < 1e-6);
}

TEST_CASE("a cheap value is recomputed for the backward pass, and not kept") {
  const Array x = Generator(1).array({256, 256});
  const auto step = [](const Array& in) {
    return grad(sum(matmul(square((in * 2) + 1) * (in - 3), ones({256, 1}))), {in});
  };
  CHECK(Dump(step, x).memory().arena <= 2 * sizeof(float) * x.size());
}

TEST_CASE("powers by simple numbers keep the special values of `power`") {
  const double exponent = GENERATE(2, 3, 1, 0, -1, -2, 0.5, -0.5);
  const Floats bases{-INFINITY, -2, -0.0F, 0, 0.25F, 3, INFINITY, NAN};
  const Floats found = values(compile([&](const Array& x) { return power(x, exponent); })(array(bases)));
  for (std::size_t i = 0; i < bases.size(); ++i) {
    const double expected = std::pow(bases[i], exponent);
    CAPTURE(bases[i], exponent, found[i]);
    CHECK(relative_error({found[i]}, {expected}) < 1e-6);
  }
}

TEST_CASE("an expression with more terms and operands than a kernel takes is cut into several") {
  Arrays operands;
  for (std::uint32_t seed = 0; seed < 40; ++seed) operands.push_back(Generator(seed).array({5, 37}));
  const auto chain = [&](Array x) {
    for (const Array& operand : operands) x = sin(x * operand) + (operand * 0.5);
    return x;
  };
  CHECK(relative_error(compile(chain)(operands[0]), chain(operands[0])) < 1e-5);
  CHECK(Dump(chain, operands[0]).operators().size() < 10);
}

}  // namespace
}  // namespace sluice::testing::fusion_test
