#include "tests/support/networks.h"

#include <sluice/sluice.h>

#include <algorithm>

namespace sluice::testing {
namespace {

constexpr int kChannels = 16;

struct Unit : nn::Module {
  explicit Unit(bool activates_first) : is_preactivated(activates_first) {}

  Array forward(const Array& x) override {
    if (!is_preactivated) return relu(norm(conv(x)) + x);
    return x + conv(relu(norm(x)) * astype(2 * rand(x.shape()), x.dtype()));
  }

  bool is_preactivated;
  nn::Module& norm = add("norm", nn::BatchNorm(kChannels));
  nn::Module& conv = add("conv", nn::Conv2d(kChannels, kChannels, 3, {.padding = 1, .bias = false}));
};

}  // namespace

Floats train_mixed_network(const Training& how) {
  seed(5);
  nn::Sequential net(nn::Conv2d(3, kChannels, 3, {.padding = 1}), nn::Relu());
  for (int unit = 0; unit < 6; ++unit) net.append(Unit(unit % 2 == 0));
  net.append(nn::Sequential(nn::Conv2d(kChannels, 8, 1), nn::AvgPool2d(), nn::Flatten(),
                            nn::Linear(8 * 4 * 4, 12), nn::Tanh(), nn::Linear(12, 5)));
  optim::Sgd sgd(net.parameters(), {.momentum = 0.9, .weight_decay = 1e-3});
  const auto step = [&](const Array& x, const Array& y) {
    const MixedPrecision mixed(how.dtype);
    const Array loss = cross_entropy(net(x), y);
    sgd.minimize(loss);
    return detach(loss);
  };
  const auto compiled = compile(step, how.compile);
  Generator random(6);
  for (int number = 0; number < how.steps; ++number) {
    sgd.set_learning_rate(0.01 / (number + 1));
    const Array x = random.array({6, 3, 8, 8});
    const Array y = random.labels(6, 5);
    how.eager ? step(x, y) : compiled(x, y);
    if (how.waits) wait_all();
  }
  if (how.plan != nullptr) *how.plan = compiled.memory_plan();
  Floats state;
  for (const nn::Parameter& each : net.parameters())
    std::ranges::copy(values(each.value), std::back_inserter(state));
  for (const nn::Buffer& each : net.buffers())
    std::ranges::copy(values(each.value), std::back_inserter(state));
  return state;
}

}  // namespace sluice::testing
