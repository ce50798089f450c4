#include <sluice/sluice.h>

#include "tests/parallel/jobs.h"

namespace sluice::testing::model_parallel_test {
namespace {

Device other_device() {
  if (!default_device().is_gpu()) return cpu(1);
  return gpu_count() > 1 ? gpu(1) : cpu();
}

template <typename Make>
auto made_on(Device device, Make make) {
  const OnDevice placed(device);
  return make();
}

/// There and back, with a skip connection that crosses too.
struct Split : nn::Module {
  Split(Device near, Device far)
      : first(add("first", made_on(near,
                                   [] {
                                     return nn::Sequential(nn::Conv2d(2, 16, {3, 3}), nn::BatchNorm(16),
                                                           nn::Flatten());
                                   }))),
        second(add("second", made_on(far, [] { return nn::Sequential(nn::Linear(64, 64), nn::Tanh()); }))),
        third(add("third", made_on(near, [] { return nn::Linear(64, 3); }))),
        far_device(far) {}

  Array forward(const Array& x) override {
    const Array hidden = first(x);
    return third(made_on(far_device, [&] { return hidden + second(hidden); }));
  }

  nn::Module& first;
  nn::Module& second;
  nn::Module& third;
  Device far_device;
};

Floats train(Device far, bool compiled, const Communicator& world = {}) {
  seed(2);
  Split model(default_device(), far);
  optim::Sgd sgd(model.parameters(), {.learning_rate = 0.1, .momentum = 0.9}, {.clip_norm = 1});
  distribute(model, sgd, world);
  const auto step = [&](const Array& x, const Array& y) { sgd.minimize(cross_entropy(model(x), y)); };
  const auto compiled_step = compile(step);
  Generator random(4);
  for (int number = 0; number < 4; ++number) {
    const Array x = random.array({6, 2, 4, 4});
    const Array y = random.labels(6, 3);
    compiled ? compiled_step(x, y) : step(x, y);
  }
  Floats weights;
  for (const nn::Parameter& each : model.parameters()) {
    if (each.value.device() != (each.name.starts_with("second") ? far : default_device())) return {};
    std::ranges::copy(values(each.value), std::back_inserter(weights));
  }
  return weights;
}

TEST_CASE("a model split over two devices trains as it does on one") {
  const Floats whole = train(default_device(), false);
  REQUIRE(!whole.empty());
  for (const bool compiled : {false, true}) {
    CHECK(relative_error(train(other_device(), compiled), {whole.begin(), whole.end()}) <
          convolution_tolerance());
  }
}

TEST_CASE("split models can be replicas too", "[ranks]") {
  const Floats whole = train(default_device(), false);
  for (const Job& job : jobs()) {
    for (const bool compiled : {false, true}) {
      const auto results =
          on_ranks(job, [&](const Communicator& world) { return train(cpu(7), compiled, world); });
      for (const auto& [rank, weights] : results)
        CHECK(relative_error(weights, {whole.begin(), whole.end()}) < convolution_tolerance());
    }
  }
}

TEST_CASE("a graph gets its copies in both passes") {
  Graph graph;
  const Array x = graph.input("x", {3});
  const Array y = made_on(other_device(), [&] { return sum(square(x)); });
  const CompiledGraph run = graph.compile({y, grad(y, {x})[0]});
  const std::vector<Array> results = run({array({1, 2, 3}, {3})});
  CHECK(results[0].device() == other_device());
  CHECK(values(results[0]) == Floats{14});
  CHECK(results[1].device() == default_device());
  CHECK(values(results[1]) == Floats{2, 4, 6});
}

TEST_CASE("outside an OnDevice, operands on two devices are a mistake that says what to do") {
  CHECK(error_of([] { ones({2}) + ones({2}, {.device = other_device()}); }).find("OnDevice") !=
        std::string::npos);
}

}  // namespace
}  // namespace sluice::testing::model_parallel_test
