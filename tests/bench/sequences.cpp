// sequences lstm|transformer float32|bfloat16: times a compiled training step, and prints a line of JSON. The
// peer is torch_models.py. With a third argument, it prints the profiler's summary and the plan too.
#include <fmt/format.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <iostream>

#include "train/console.h"

namespace {

using namespace sluice;

constexpr std::int64_t kWords = 10000;
constexpr std::int64_t kBytes = 256;
constexpr std::int64_t kWidth = 256;
constexpr std::int64_t kTokens = 128;

struct Block : nn::Module {
  nn::Sequential& mix =
      add("mix", nn::Sequential(nn::LayerNorm(kWidth), nn::MultiHeadAttention(kWidth, 4, {.causal = true})));
  nn::Sequential& widen = add("widen", nn::Sequential(nn::LayerNorm(kWidth), nn::Linear(kWidth, 4 * kWidth),
                                                      nn::Gelu(), nn::Linear(4 * kWidth, kWidth)));

  Array forward(const Array& x) override {
    const Array mixed = x + mix(x);
    return mixed + widen(mixed);
  }
};

struct Positions : nn::Module {
  Array table = add_parameter("table", zeros({kTokens, kWidth}));
  Array forward(const Array& x) override { return x + table; }
};

void time_steps(nn::Module& model, optim::Optimizer optimizer, std::int64_t classes, const Shape& shape,
                DType precision, bool profiles) {
  const Array tokens = randint(0, classes, shape);
  const Array labels = randint(0, classes, shape);
  const auto step = compile([&](const Array& x, const Array& y) {
    const MixedPrecision mixed(precision);
    Array loss = cross_entropy(model(x), y);
    optimizer.minimize(loss);
    return loss;
  });
  std::vector<double> seconds;
  for (int i = 0; i < 20; ++i) {
    const training::Stopwatch time;
    step(tokens, labels);
    wait_all();
    if (i >= 2) seconds.push_back(time.seconds());
  }
  std::ranges::sort(seconds);
  fmt::print("{{\"samples_per_sec\": {}}}\n",
             static_cast<double>(tokens.size()) / seconds[seconds.size() / 2]);
  if (!profiles) return;
  Profiler profiler;
  step(tokens, labels);
  std::cout << profiler.stop().summary() << step.dump();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view name = argc > 1 ? argv[1] : "";
  const DType precision =
      argc > 2 && std::string_view(argv[2]) == "bfloat16" ? DType::bfloat16 : DType::float32;
  if (name == "lstm") {
    nn::Sequential model(nn::Embedding(kWords, 512), nn::Lstm(512, 512, {.layers = 2}),
                         nn::Linear(512, kWords));
    time_steps(model, optim::Sgd(model.parameters(), {.learning_rate = 0.1}), kWords, {35, 32}, precision,
               argc > 3);
  } else if (name == "transformer") {
    nn::Sequential model(nn::Embedding(kBytes, kWidth), Positions(), Block(), Block(), Block(), Block(),
                         nn::LayerNorm(kWidth), nn::Linear(kWidth, kBytes));
    time_steps(model, optim::AdamW(model.parameters()), kBytes, {16, kTokens}, precision, argc > 3);
  } else {
    throw Error("takes lstm or transformer");
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "sequences: {}\n", error.what());
  return 1;
}
