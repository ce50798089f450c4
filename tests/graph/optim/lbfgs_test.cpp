// tests/torch/optimizers.py compares every evaluation of a search with PyTorch's.
#include <sluice/io/checkpoint.h>
#include <sluice/sluice.h>

#include "tests/io/support.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::lbfgs_test {
namespace {

TEST_CASE("L-BFGS solves a differential equation through a network's derivative") {
  const bool compiled = GENERATE(false, true);
  Generator random(3);
  const auto weights = [&](const Shape& shape) {
    return parameter(astype(random.array(shape), DType::float64));
  };
  const Array w = weights({6});
  const Array b = weights({6});
  const Array v = weights({6});
  const Array t = parameter(reshape(linspace(0, 1, 12, {DType::float64}), {12, 1}));
  const auto solution = [&] { return 1 + (t * sum(tanh((t * w) + b) * v, {.axes = {1}, .keepdims = true})); };
  std::function<Array()> residual = [&] {
    const Array u = solution();
    return mean(square(grad(sum(u), {t}, {.differentiable = true})[0] + u));
  };
  if (compiled) residual = compile(residual);
  optim::Lbfgs lbfgs({{"w", w}, {"b", b}, {"v", v}}, {.max_iterations = 40, .history = 20});
  const auto before = residual().item<double>();
  CHECK(std::abs(lbfgs.minimize(residual).item<double>() - before) < 1e-12);
  CHECK(max(abs(solution() - exp(-t))).item<double>() < 1e-3);
  CHECK(lbfgs.gradient_norm().item<double>() < 0.01);
}

TEST_CASE("L-BFGS backs away from values that are not finite, and from a closure that throws") {
  const Array x = parameter(full({2}, 3));
  const auto loss = [&] { return sum((10 * x) - log(x)); };
  optim::Lbfgs blind({{"x", x}}, {.learning_rate = 100, .line_search = false});
  blind.minimize(loss);
  CHECK(values(x) == Floats{3, 3});

  optim::Lbfgs lbfgs({{"x", x}}, {.learning_rate = 100, .max_evaluations = 1000});
  int calls = 0;
  CHECK(error_of([&] { lbfgs.minimize([&] { return ++calls == 2 ? throw Error("stop") : loss(); }); }) ==
        "stop");
  CHECK(values(x) == Floats{3, 3});
  lbfgs.minimize(loss);
  CHECK(relative_error(values(x), {0.1, 0.1}) < 2e-3);

  check_throws([&] { lbfgs.minimize([&] { return sum(log(-x)); }); }, {"cannot start", "nan"});
  check_throws([&] { lbfgs.minimize([&] { return x * 2; }); }, {"one element"});
  check_throws([&] { lbfgs.minimize(loss()); }, {"Lbfgs", "a function that returns the loss"});
  check_throws([&] { lbfgs.step({x}); }, {"Lbfgs", "a function that returns the loss"});
  check_throws([&] { compile([&] { lbfgs.minimize(loss); })(); }, {"compile the closure"});
  check_throws([&] { optim::Lbfgs({{"x", x}}, {.history = 0}); }, {"history", "0"});
}

TEST_CASE("L-BFGS resumes exactly, and leaves a frozen parameter alone") {
  const io::testing::Scratch folder;
  const auto path = folder / "run.safetensors";
  const auto run = [&](int first, int last) {
    seed(1);
    nn::Sequential model(nn::Embedding(5, 3, {.sparse = true}), nn::Linear(3, 1));
    const Array target = randn({7, 1});
    optim::Lbfgs lbfgs(model.parameters(), {.max_iterations = 2, .max_evaluations = 20, .history = 4});
    io::Checkpointer checkpoints(model);
    checkpoints.track("lbfgs", lbfgs);
    if (first > 0) CHECK(checkpoints.restore(path).exact());
    for (int call = first; call < last; ++call) {
      if (call == 3) model.freeze("1");
      const Floats head = values(model.parameters("1")[0].value);
      lbfgs.minimize([&] { return mean(square(tanh(model(arange(7) % 5)) - target)); });
      CHECK((values(model.parameters("1")[0].value) == head) == (call == 3));
    }
    checkpoints.save(path);
    checkpoints.wait();
    return values(model(arange(5)));
  };
  const Floats whole = run(0, 4);
  for (const int stop : {1, 3}) {
    CHECK(run(0, stop) != whole);
    CHECK(run(stop, 4) == whole);
  }
}

TEST_CASE("an L-BFGS closure may reject a point with a constant infinity") {
  const Array x = parameter(full({}, 3));
  optim::Lbfgs lbfgs({{"x", x}}, {.learning_rate = 100, .max_evaluations = 1000});
  lbfgs.minimize([&] { return x.item<double>() > 0 ? (10 * x) - log(x) : full({}, INFINITY); });
  CHECK(std::abs(x.item<double>() - 0.1) < 1e-3);
}

}  // namespace
}  // namespace sluice::testing::lbfgs_test
