// Whole networks: against PyTorch, eager against compiled, and at great depth.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "models/models.h"
#include "tests/support/arrays.h"

namespace sluice::testing::resnet_test {
namespace {

using Arrays = std::vector<Array>;

Arrays trainable(const nn::Module& net) {
  Arrays weights;
  for (const nn::Parameter& each : net.parameters()) {
    if (each.options.trainable) weights.push_back(each.value);
  }
  return weights;
}

/// The gradients, then the loss.
Arrays differentiate(nn::Module& net, const Array& images, const Array& labels) {
  const Array loss = cross_entropy(net(images), labels);
  Arrays results = grad(loss, trainable(net));
  results.push_back(loss);
  return results;
}

/// With the weights that `resnet20_golden.py` draws.
nn::Sequential golden_network() {
  nn::Sequential net = models::resnet({.layers = 20});
  Generator generator(0);
  for (nn::Parameter& each : net.parameters()) {
    const Shape& shape = each.value.shape();
    const double gain = shape.rank() == 1 ? 0.5 : std::sqrt(6.0 * shape[0] / shape.size());
    each.value.assign((generator.array(shape) * gain) + (each.name.ends_with("gamma") ? 1 : 0));
  }
  return net;
}

double dot(const Floats& a, const Floats& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Rounding to TF32 flips some ReLUs, and each flip moves all the gradients behind it.
double network_tolerance() { return on_real_gpu() ? 0.2 : 2e-4; }

TEST_CASE("ResNet-20's loss and gradients are PyTorch's") {
  const char* path = std::getenv("SLUICE_RESNET20_GOLDEN");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (path == nullptr) SKIP("SLUICE_RESNET20_GOLDEN does not name resnet20_golden.txt");
  std::ifstream golden(path);
  for (std::string comment; golden.peek() == '#';) std::getline(golden, comment);
  const auto next = [&] {
    double number = 0;
    REQUIRE(golden >> number);
    return number;
  };

  const bool compiled = GENERATE(false, true);
  nn::Sequential net = golden_network();
  Generator batch(static_cast<std::uint32_t>(next()));
  const Array images = batch.array({3, 3, 12, 12});
  const auto function = [&, labels = batch.labels(3, 10)] { return differentiate(net, images, labels); };
  const Arrays results = compiled ? compile(function)() : function();
  CHECK(relative_error(values(results.back()), {next()}) < convolution_tolerance());

  Generator directions(1);
  for (std::size_t i = 0; i + 1 < results.size(); ++i) {
    CAPTURE(compiled, i);
    const Floats gradient = values(results[i]);
    REQUIRE(static_cast<double>(gradient.size()) == next());
    const double norm = next();
    CHECK(std::abs(std::sqrt(dot(gradient, gradient)) - norm) / norm < network_tolerance());
    for (int projection = 0; projection < 3; ++projection) {
      const double along = dot(gradient, values(directions.array(results[i].shape())));
      CHECK(std::abs(along - next()) / norm < network_tolerance());
    }
  }
  CHECK((golden >> std::ws).eof());
}

TEST_CASE("eager and compiled training steps agree") {
  const auto train = [](const CompileOptions* options) {
    seed(1);
    nn::Sequential net = models::resnet({.layers = 14});
    optim::Sgd sgd(net.parameters(), {.learning_rate = 0.01, .momentum = 0.9, .weight_decay = 0.01});
    std::function<Array(const Array&, const Array&)> step = [&](const Array& images, const Array& labels) {
      const Array loss = cross_entropy(net(images), labels);
      sgd.minimize(loss);
      return loss;
    };
    if (options != nullptr) step = compile(step, *options);
    Generator generator(1);
    Arrays state;
    for (int i = 0; i < 3; ++i) {
      const Array images = generator.array({4, 3, 8, 8});
      state.push_back(step(images, generator.labels(4, 10)));
    }
    for (const nn::Parameter& each : net.parameters()) state.push_back(each.value);
    for (const nn::Buffer& each : net.buffers()) state.push_back(each.value);
    return state;
  };
  const Arrays eager = train(nullptr);
  for (const CompileOptions options :
       {CompileOptions{true, true}, {true, false}, {false, true}, {false, false}}) {
    const Arrays compiled = train(&options);
    for (std::size_t i = 0; i < eager.size(); ++i) {
      CAPTURE(options.fuse, options.merge_nodes, i);
      CHECK(relative_error(compiled[i], eager[i]) < network_tolerance());
    }
  }
}

TEST_CASE("ResNet-110's training step is planned within 5% of its live bytes") {
  nn::Sequential net = models::resnet({.layers = 110});
  optim::Sgd sgd(net.parameters(), {.momentum = 0.9});
  Graph graph;
  const Array labels = graph.input("labels", {128});
  const Array loss = cross_entropy(net(graph.input("images", {128, 3, 28, 28})), labels);
  sgd.minimize(loss);
  const MemoryPlan plan = graph.compile({loss}).memory_plan();
  CAPTURE(plan);
  CHECK(plan.arena >= plan.peak_live);
  CHECK(plan.arena <= plan.peak_live + (plan.peak_live / 20));

  // Each of a stage's 36 convolutions keeps its input and its batch norm's for the backward pass.
  constexpr std::size_t kSaved =
      sizeof(float) * 128 * 2 * 36 * ((16 * 28 * 28) + (32 * 14 * 14) + (64 * 7 * 7));
  CHECK(plan.peak_live >= kSaved);
  if (!on_real_gpu()) CHECK(plan.peak_live <= kSaved + (kSaved / 20));
}

TEST_CASE("ResNet-1202 is built, differentiated, compiled and freed", "[large]") {
  wait_all();
  const std::size_t before = memory_usage(default_device()).in_use;
  {
    seed(1);
    nn::Sequential net = models::resnet({.layers = 1202});
    Generator generator(1);
    const Array images = generator.array({2, 3, 8, 8});
    const auto function = [&, labels = generator.labels(2, 10)] {
      return differentiate(net, images, labels);
    };
    const Arrays eager = function();
    const Arrays compiled = compile(function)();
    CHECK(std::isfinite(eager.back().item<float>()));
    CHECK(relative_error(compiled.back(), eager.back()) < network_tolerance());
    const Floats first = values(compiled[1]);
    CHECK(std::isnormal(dot(first, first)));
  }
  wait_all();
  CHECK(memory_usage(default_device()).in_use == before);
}

}  // namespace
}  // namespace sluice::testing::resnet_test
