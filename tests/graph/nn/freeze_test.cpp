#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/arrays.h"
#include "tests/support/mistakes.h"

namespace sluice::testing::freeze_test {
namespace {

nn::Sequential two_layers() {
  seed(1);
  nn::Sequential net;
  net.append("body", nn::Sequential(nn::Linear(4, 6), nn::Tanh()));
  net.append("head", nn::Linear(6, 3));
  return net;
}

Floats values_of(const std::vector<nn::Parameter>& parameters) {
  Floats all;
  for (const nn::Parameter& each : parameters) std::ranges::copy(values(each.value), std::back_inserter(all));
  return all;
}

int count_in(const std::string& text, const std::string& word) {
  int count = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

TEST_CASE("a frozen parameter and its velocity stand still, and go on when it is unfrozen") {
  const bool compiled = GENERATE(false, true);
  CAPTURE(compiled);
  const Array a = parameter(ones({}));
  const Array b = parameter(full({}, 2));
  optim::Sgd sgd({{"a", a}, {"b", b}}, {.learning_rate = 0.1, .momentum = 0.5, .weight_decay = 0.25});
  const auto eager = [&] { sgd.minimize(a * b); };
  const auto step = compile(eager);

  std::array weights{1.0, 2.0};
  std::array velocities{0.0, 0.0};
  for (const bool frozen : {false, true, true, false, true, false}) {
    frozen ? nn::freeze(a) : nn::unfreeze(a);
    CHECK(nn::is_frozen(a) == frozen);
    compiled ? step() : eager();
    const std::array gradients{weights[1], weights[0]};
    for (std::size_t i = frozen ? 1 : 0; i < 2; ++i) {
      velocities[i] = (0.5 * velocities[i]) - (0.1 * (gradients[i] + (0.25 * weights[i])));
      weights[i] += velocities[i];
    }
    CHECK(relative_error({a.item<float>(), b.item<float>()}, {weights[0], weights[1]}) < 1e-6);
  }
  CHECK(step.plans_made() == (compiled ? 2 : 0));
}

TEST_CASE("a frozen module costs no gradient work, but passes a gradient on") {
  nn::Sequential net = two_layers();
  optim::Sgd sgd(net.parameters(), {.learning_rate = 0.1});
  const auto step = compile([&](const Array& x) { sgd.minimize(mean(square(net(x)))); });
  const Array x = Generator(1).array({5, 4});
  step(x);
  CHECK(count_in(step.dump(), "= matmul") == 5);

  const std::string frozen = GENERATE("body", "head");
  const std::string other = frozen == "body" ? "head" : "body";
  net.freeze(frozen);
  const Floats still = values_of(net.parameters(frozen));
  const Floats moving = values_of(net.parameters(other));
  step(x);
  CHECK(count_in(step.dump(), "= matmul") == (frozen == "body" ? 3 : 4));
  CHECK(count_in(step.dump(), "sgd_update") == 2);
  CHECK(values_of(net.parameters(frozen)) == still);
  CHECK(values_of(net.parameters(other)) != moving);
}

TEST_CASE("a gradient through a compiled function follows freezing and unfreezing") {
  const Array w = parameter(ones({}));
  const auto twice = compile([&] { return w * 2; });
  twice();
  nn::freeze(w);
  twice();
  nn::unfreeze(w);
  CHECK(grad(twice() + w, {w})[0].item<float>() == 3);
}

TEST_CASE("ranks with frozen parameters train as one does") {
  const bool compiled = GENERATE(false, true);
  const std::size_t bucket_bytes = GENERATE(16, 1 << 20);
  CAPTURE(compiled, bucket_bytes);
  const auto train = [&](const parallel::Communicator& world) {
    nn::Sequential net = two_layers();
    Generator random(2);
    nn::initialize(net, [&](const Shape& shape) { return random.array(shape); });
    optim::Sgd sgd(net.parameters(), {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1});
    distribute(net, sgd, world, {.bucket_bytes = bucket_bytes});
    std::function<void(const Array&)> step = [&](const Array& x) { sgd.minimize(mean(square(net(x)))); };
    if (compiled) step = compile(step);
    for (const char* name : {"body", "head", "head.bias", "body"}) {
      net.unfreeze();
      net.freeze(name);
      step(random.array({5, 4}));
    }
    return values_of(net.parameters());
  };
  const Floats alone = train({});
  std::array<Floats, 2> replicas;
  parallel::launch([&](const parallel::Communicator& world) { replicas.at(world.rank()) = train(world); },
                   {.devices = {cpu(0), cpu(1)}});
  CHECK(replicas[0] == replicas[1]);
  CHECK(relative_error(replicas[0], {alone.begin(), alone.end()}) < 1e-5);
}

TEST_CASE("freezing by name, and its mistakes") {
  nn::Sequential net = two_layers();
  net.append("norm", nn::BatchNorm(3, {.fix_gamma = true}));
  net.freeze("body.0.bias");
  for (const nn::Parameter& each : net.parameters())
    CHECK(nn::is_frozen(each.value) == (each.name == "body.0.bias"));
  CHECK(net.parameters("body")[1].name == "body.0.bias");
  CHECK(net.child("body.0").parameters()[1].name == "bias");

  optim::Sgd sgd(net.parameters());
  net.freeze();
  check_throws([&] { sgd.minimize(sum(net(ones({2, 4})))); }, {"all 5", "frozen"});
  check_throws([&] { net.freeze("haed"); }, {R"("haed"; the nearest are "head")"});
  check_throws([&] { net.freeze("beta"); }, {R"(the nearest are "norm.beta")"});
  check_throws([&] { (void)net.child("body.2"); }, {R"("body.0", "body.1")"});
  check_throws([&] { nn::freeze(ones({2})); }, {"(2)", "parameter()"});
  check_throws([&] { compile([&] { net.unfreeze(); })(); }, {"outside the compiled function"});
}

}  // namespace
}  // namespace sluice::testing::freeze_test
