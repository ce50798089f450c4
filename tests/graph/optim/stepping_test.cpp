// Steps on given gradients, in float64, and with a moving average. PyTorch checks them too, in tests/torch.
#include <sluice/io/checkpoint.h>
#include <sluice/sluice.h>

#include <catch2/generators/catch_generators_range.hpp>

#include "tests/io/support.h"
#include "tests/support/mistakes.h"
#include "tests/support/optimizers.h"

namespace sluice::testing::stepping_test {
namespace {

TEST_CASE("each optimiser follows its formula to float64's precision") {
  const Formula formula = GENERATE(from_range(formulas()));
  const bool compiled = GENERATE(false, true);
  CAPTURE(formula.name, compiled);
  CHECK(error_of_training(formula, {.micro_batches = 3, .clip_norm = 20}, compiled, 1027, DType::float64) <
        1e-12);
}

TEST_CASE("a float64 step beyond the range of float32 is not skipped") {
  const Array wide = parameter(ones({}, {DType::float64}));
  const Array narrow = parameter(ones({}));
  optim::Sgd sgd({{"wide", wide}, {"narrow", narrow}}, {.learning_rate = 0.5});
  sgd.minimize((wide * 1e100) + narrow);
  CHECK(wide.item<double>() == -0.5e100);
  CHECK(narrow.item<float>() == 0.5);
  CHECK(sgd.gradient_norm().item<double>() == 1e100);
}

TEST_CASE("a step takes gradients, clips them, and tells their norm") {
  const bool compiled = GENERATE(false, true);
  const Array a = parameter(array({1, 2}));
  const Array b = parameter(array({2, 4}));
  const Array idle = parameter(ones({2}));
  optim::Sgd sgd({{"a", a}, {"b", b}, {"idle", idle}, {"tied", a}, {"fixed", ones({}), {.trainable = false}}},
                 {.learning_rate = 1, .weight_decay = 0}, {.clip_norm = 2.5, .loss_scale = 8});
  CHECK(sgd.gradient_norm().item<float>() == 0);
  // The gradients of a·b are the parameters themselves.
  std::function<Array(const Array&)> step = [&](const Array& of_a) {
    sgd.step({of_a, a, Array(), of_a, Array()});
    return sgd.gradient_norm();
  };
  if (compiled) step = compile(step);
  CHECK(step(b).item<float>() == 5);
  CHECK(values(concatenate({a, b, idle})) == Floats{0, 0, 1.5, 3, 1, 1});
  CHECK(std::isnan(step(full({2}, NAN)).item<float>()));
  CHECK(values(a) == Floats{0, 0});
  CHECK(sgd.skipped_steps().item<int>() == 1);

  check_throws([&] { sgd.step({a}); }, {"5 parameter(s)", "1 gradient(s)"});
  check_throws([&] { sgd.step({a, ones({3}), a, a, a}); }, {"\"b\" is (2)", "(3)"});
  check_throws([&] { sgd.step({arange(2), a, a, a, a}); }, {"\"a\"", "int64"});
}

TEST_CASE("gradients are row-sparse where their parameters are, and each is the caller's own") {
  const Array table = parameter(zeros({4, 1}));
  const Array a = parameter(zeros({3, 1}));
  const Array frozen = parameter(zeros({3, 1}));
  nn::freeze(frozen);
  const std::vector<nn::Parameter> all{
      {"table", table, {.sparse = true}}, {"a", a}, {"frozen", frozen}, {"idle", parameter(zeros({}))}};
  const Array ids = array(std::vector<std::int64_t>{3, 1, 3});
  std::vector<optim::Gradient> gradients =
      optim::gradients(sum((embedding(ids, table) + a + frozen) * array({1, 2, 4}, {3, 1})), all);
  gradients[1].values *= 2;
  CHECK(values(gradients[0].rows) == Floats{3, 1, 3});
  CHECK(values(gradients[0].values) == Floats{1, 2, 4});
  CHECK(values(gradients[1].values) == Floats{2, 4, 8});
  CHECK_FALSE(
      (gradients[1].rows.defined() || gradients[2].values.defined() || gradients[3].values.defined()));

  optim::Sgd(all, {.learning_rate = 1}).step(gradients);
  CHECK(values(table) == Floats{0, -2, 0, -5});
  // A parameter that is not sparse decays in every row.
  optim::Sgd({{"table", table}}, {.learning_rate = 1, .weight_decay = 1}).step({gradients[0]});
  CHECK(values(table) == Floats{0, -2, 0, -5});
  optim::Sgd lazy({all[0]});
  CHECK_THAT(error_of([&] {
               lazy.step({{.values = ones({3, 1}), .rows = -ids}});
               wait_all();
             }),
             io::testing::Says("the row -", "from 0 to 3"));
  CHECK(values(table) == Floats{0, -2, 0, -5});
}

TEST_CASE("Muon takes float64, gradients and sparse tables") {
  const auto trained = [](DType dtype, bool sparse, bool compiled) {
    Generator random(5);
    const Array matrix = parameter(astype(random.array({6, 3}), dtype));
    const Array table = parameter(astype(random.array({4, 3}), dtype));
    optim::Muon muon({.parameters = {{"matrix", matrix, {.sparse = sparse}}}},
                     {.parameters = {{"table", table, {.sparse = sparse}}}}, {}, {.clip_norm = 1});
    std::function<void()> step = [&] {
      const Array loss = sum(square(take(matrix, arange(4)) + take(table, arange(4))));
      sparse ? muon.step(optim::gradients(loss, muon.parameters())) : muon.minimize(loss);
    };
    if (compiled) step = compile(step);
    for (int i = 0; i < 3; ++i) step();
    return concatenate({matrix, table});
  };
  const Array wide = trained(DType::float64, false, false);
  CHECK(relative_error(astype(wide, DType::float32), trained(DType::float32, false, false)) < 1e-4);
  for (const bool compiled : {false, true})
    CHECK(max(abs(trained(DType::float64, true, compiled) - wide)).item<double>() < 1e-12);
}

TEST_CASE("a moving average follows its formula, and lends itself to the model") {
  const bool warm_up = GENERATE(false, true);
  const int mode = GENERATE(0, 1, 2);
  CAPTURE(warm_up, mode);
  Array w = parameter(full({2}, 100));
  optim::MovingAverage average({{"w", w}, {"tied", w}}, {.decay = 0.25, .warm_up = warm_up});
  std::function<void(const Array&)> step = [&](const Array& value) {
    w.assign(value);
    average.update();
  };
  if (mode > 0) step = compile(step, {.trace_once = mode == 2});
  {
    const auto unstarted = average.use();
    CHECK(values(w) == Floats{100, 100});
  }
  double expected = 0;
  for (int n = 0; n < 5; ++n) {
    step(full({2}, n * n));
    const double decay = n == 0 ? 0 : std::min(0.25, warm_up ? (1.0 + n) / (10 + n) : 1);
    expected = (decay * expected) + ((1 - decay) * n * n);
  }
  {
    const auto averaged = average.use();
    CHECK(relative_error(values(w), {expected, expected}) < 1e-6);
    check_throws([&] { static_cast<void>(average.use()); }, {"holds the average"});
    CHECK_THAT(error_of([&] { step(ones({2})); }), io::testing::Says("holds the average"));
  }
  CHECK(values(w) == Floats{16, 16});
  average.copy_to_model();
  CHECK(relative_error(values(w), {expected, expected}) < 1e-6);
  check_throws([&] { optim::MovingAverage({{"w", w}}, {.decay = 2}); }, {"decay", "2"});
}

TEST_CASE("a moving average of a model and its statistics resumes exactly, beside Muon") {
  const io::testing::Scratch folder;
  const auto path = folder / "run.safetensors";
  const auto run = [&](int first, int last) {
    seed(1);
    nn::Sequential model(nn::Linear(3, 4, {.bias = false}), nn::BatchNorm(4));
    optim::Muon muon({.parameters = model.parameters("0")}, {.parameters = model.parameters("1")});
    optim::MovingAverage average(model, {.decay = 0.9, .warm_up = true});
    io::Checkpointer checkpoints(model);
    checkpoints.track("muon", muon);
    checkpoints.track("average", average);
    if (first > 0) CHECK(checkpoints.restore(path).exact());
    const auto step = compile([&] {
      muon.minimize([&] { return mean(square(model(randn({8, 3})) - randn({8, 4}))); });
      average.update();
    });
    for (int i = first; i < last; ++i) step();
    checkpoints.save(path);
    checkpoints.wait();
    const Floats statistics = values(model.buffers()[0].value);
    model.eval();
    const auto averaged = average.use();
    CHECK(values(model.buffers()[0].value) != statistics);
    CHECK_THAT(error_of([&] { checkpoints.save(path); }), io::testing::Says("holds the moving average"));
    return values(model(ones({1, 3})));
  };
  const Floats whole = run(0, 6);
  CHECK(run(0, 3) != whole);
  CHECK(run(3, 6) == whole);
}

}  // namespace
}  // namespace sluice::testing::stepping_test
