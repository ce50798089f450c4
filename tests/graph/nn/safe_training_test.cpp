// No gradient is silently wrong, and no bad value reaches a weight or a metric.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "graph/optim/optimizer.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::safe_training_test {
namespace {

/// Repeats the test eagerly and compiled.
template <typename Function>
auto in_either_mode(Function function) {
  std::function typed(function);
  if (GENERATE(false, true)) typed = compile(function);
  return typed;
}

optim::Optimizer any_optimizer(const std::vector<nn::Parameter>& parameters,
                               const optim::StepOptions& step = {}) {
  switch (GENERATE(0, 1, 2, 3)) {
    case 0:
      return optim::Sgd(parameters, {.momentum = 0.9, .weight_decay = 0.1}, step);
    case 1:
      return optim::AdamW(parameters, {}, step);
    case 2:
      return optim::RmsProp(parameters, {.weight_decay = 0.1, .momentum = 0.5, .centered = true}, step);
    default:
      return optim::Muon({parameters}, {}, {.weight_decay = 0.1}, step);
  }
}

Floats state_of(const optim::Optimizer& optimizer, std::size_t slot) {
  const detail::OptimizerState::Slot& held = detail::OptimizerAccess::state(optimizer).slots()[slot];
  Floats all = values(held.weight);
  for (const Array& array : held.state) std::ranges::copy(values(array), std::back_inserter(all));
  return all;
}

TEST_CASE("the gradient by a probe's value is that by the activation") {
  nn::Sequential net(nn::Linear(2, 3), nn::Relu(), nn::Linear(3, 1));
  const auto slopes = in_either_mode([&](const Array& x) {
    const nn::Probe probe(net, {"1"});
    const Array y = sum(net(x));
    return grad(y, {probe.at("1")})[0];
  });
  CHECK(values(slopes(ones({1, 2}))) == values(net.parameters("2.weight")[0].value));
}

TEST_CASE("a gradient by an unrelated array is zeros only for a parameter") {
  const Array w = parameter(ones({2, 2}));
  const Array unused = parameter(ones({}));
  const Array h = w * 2;
  const std::vector<Array> halves = split(h, 2);
  const Array y = sum(halves[0]);
  check_throws([&] { grad(y, {slice(h, 1, {0, 1})}); }, {"inputs[0]", "not computed from"});
  check_throws([&] { grad(y, {w, halves[1]}); }, {"inputs[1]"});
  CHECK(values(grad(y, {unused})[0]) == Floats{0});
}

TEST_CASE("a write into a parameter cannot drop another's gradient") {
  const Array bias = parameter(ones({}));
  Array w = parameter(full({}, 3));
  Array out = bias;
  check_throws([&] { out += 2 * w; }, {"is a parameter", "NoGrad"});
  check_throws([&] { compile([&] { out *= w; })(); }, {"is a parameter"});
  CHECK(bias.item<float>() == 1);

  w -= 0.5 * w;  // decay by hand needs no gradient
  out.assign(2 * w);
  CHECK(bias.item<float>() == 3);
  check_throws([&] { grad(out * 1, {w}); }, {"assigned to another parameter"});
  CHECK(values(grad(out * w, {w})[0]) == Floats{3});
}

TEST_CASE("a parameter that is added again is tied") {
  struct Tied : nn::Module {
    nn::Embedding& embed = add("embed", nn::Embedding(3, 2));
    Array head = add_parameter("head", embed.parameters()[0].value);
    Array twin = add_parameter("twin", detach(head));
  } model;
  const Array weight = model.embed.parameters()[0].value;
  const Array before = copy(detach(weight));
  optim::Sgd sgd(model.parameters(), {.learning_rate = 1});
  sgd.minimize(sum(model.head) + sum(model.embed(arange(3))));
  CHECK(values(weight) == values(before - 2));
  CHECK(values(model.head) == values(weight));
  CHECK(values(model.twin) == values(before));
}

TEST_CASE("a parameter that no loss of a step uses is not touched") {
  const int micro_batches = GENERATE(1, 2);
  const Array body = parameter(ones({2, 2}));
  const Array head = parameter(ones({2, 2}));
  optim::Optimizer optimizer =
      any_optimizer({{"body", body}, {"head", head}}, {.micro_batches = micro_batches});
  bool uses_head = true;
  const auto step = in_either_mode([&] {
    if (micro_batches > 1) optimizer.accumulate(uses_head ? sum(body * head) : sum(body));
    optimizer.minimize(uses_head && micro_batches == 1 ? sum(body * head) : sum(body));
  });
  step();
  const Floats trained = state_of(optimizer, 1);
  CHECK(trained[0] < 1);
  uses_head = false;
  for (int call = 0; call < 3; ++call) step();
  CHECK(state_of(optimizer, 1) == trained);
}

TEST_CASE("a step whose loss or gradient is not finite changes nothing, and is counted") {
  const Array a = parameter(ones({2, 2}));
  const Array b = parameter(ones({2, 2}));
  optim::Optimizer optimizer = any_optimizer({{"a", a}, {"b", b}});
  const auto step = in_either_mode(
      [&](const Array& x, const Array& offset) { optimizer.minimize(sum(sqrt(a * x)) + sum(b) + offset); });
  step(ones({}), zeros({}));
  const std::array before{state_of(optimizer, 0), state_of(optimizer, 1)};
  step(ones({}), full({}, INFINITY));
  step(ones({}), full({}, NAN));
  step(zeros({}), zeros({}));  // the loss is finite, and so is b's gradient
  CHECK(state_of(optimizer, 0) == before[0]);
  CHECK(state_of(optimizer, 1) == before[1]);
  CHECK(optimizer.skipped_steps().item<std::int64_t>() == 3);
  step(ones({}), zeros({}));
  CHECK(state_of(optimizer, 1) != before[1]);
}

TEST_CASE("a micro-batch that fails is left out of the mean") {
  if (default_device().is_gpu()) SKIP("there its NaN skips the step");
  const Array w = parameter(zeros({}));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 1}, {.micro_batches = 3});
  const auto accumulate = in_either_mode([&](const Array& index) {
    Array loss = sum(w * take(array({10, 20}, {2}), index));
    sgd.accumulate(loss);
    return loss;
  });
  CHECK_THROWS_AS(accumulate(full({1}, 9, {.dtype = DType::int64})).wait(), Error);
  accumulate(zeros({1}, {.dtype = DType::int64}));
  sgd.minimize(w * 100);
  CHECK(relative_error(values(w), {-55}) < 1e-6);
}

TEST_CASE("a finite step does not overflow a weight") {
  const Array w = parameter(full({}, 3e38));
  optim::Sgd sgd({{"w", w}}, {.learning_rate = 1e30});
  sgd.minimize(-1e9 * (w - detach(w)));
  CHECK(w.item<float>() == 3e38F);
}

TEST_CASE("a long run of skipped steps is an error, and scattered ones are not") {
  const Array w = parameter(ones({}));
  optim::Sgd sgd({{"w", w}});
  std::function step = [&](const Array& x) { sgd.minimize(w * x); };
  const int mode = GENERATE(0, 1, 2);
  if (mode > 0) step = compile(step, {.trace_once = mode == 2});
  for (int call = 0; call < 160; ++call) step(full({}, call % 40 == 39 ? 1 : NAN));
  CHECK(sgd.skipped_steps().item<std::int64_t>() == 156);
  const std::string error = error_of([&] {
    for (int call = 0; call < 100; ++call) step(full({}, NAN));
  });
  CHECK(error.find("steps in a row were skipped") != std::string::npos);
  for (int call = 0; call < 100; ++call) step(ones({}));
}

TEST_CASE("a metric leaves out a batch that fails, labels that are no class, and what has no weight") {
  const Array scores = eye(2);
  metrics::Accuracy accuracy;
  accuracy.add(scores, arange(2));
  accuracy.add(scores, array(std::vector<std::int64_t>{-100, 7}, {2}));
  if (!default_device().is_gpu()) {  // a GPU has queued the rest before it finds the failure
    const Array failed = take(scores, array(std::vector<std::int64_t>{0, 9}, {2}));
    accuracy.add(failed, arange(2));
    metrics::Mean mean;
    mean.add(ones({2}));
    mean.add(failed);
    CHECK_THROWS_AS(failed.wait(), Error);
    CHECK(mean.value() == 1);
  }
  CHECK(accuracy.value() == 1);
  CHECK(accuracy.count() == 2);

  metrics::Mean masked;
  masked.add(array({3, NAN}, {2}), array({1, 0}, {2}));
  CHECK(masked.value() == 3);
}

}  // namespace
}  // namespace sluice::testing::safe_training_test
