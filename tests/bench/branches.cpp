// branches WORKERS eager|compiled|once (sleeping DEPTH | dense ROWS WIDTH): times four independent branches.
#include <sluice/sluice.h>

#include <thread>

#include "tests/bench/timing.h"

namespace {

using namespace sluice;
using Arrays = std::vector<Array>;
using Step = std::function<Arrays(Array)>;

constexpr int kBranches = 4;

/// Each chain sleeps for 64 ms in all.
Step sleeping(int depth) {
  const custom::Operator nap({.name = "nap",
                              .infer = [](const custom::ArrayTypes& inputs) { return inputs; },
                              .cpu =
                                  [depth](const custom::KernelCall& call) {
                                    std::this_thread::sleep_for(std::chrono::microseconds(64000 / depth));
                                    call.output<float>(0)[0] = call.input<float>(0)[0];
                                  }});
  return [=](const Array& x) {
    Arrays ends;
    for (int branch = 0; branch < kBranches; ++branch) {
      Array y = x + branch;
      for (int i = 0; i < depth; ++i) y = nap({y})[0];
      ends.push_back(y);
    }
    return ends;
  };
}

Step dense(std::int64_t width) {
  constexpr int kDepth = 8;
  Arrays weights;
  for (int layer = 0; layer < kBranches * kDepth; ++layer) {
    weights.push_back(parameter(randn({width, width}) / 8));
    weights.push_back(parameter(zeros({width})));
  }
  return [=](const Array& x) {
    Array loss;
    for (auto weight = weights.begin(); weight != weights.end();) {
      Array y = x;
      for (int i = 0; i < kDepth; ++i, weight += 2) y = tanh(linear(y, weight[0], weight[1]));
      loss = loss.defined() ? loss + sum(y) : sum(y);
    }
    return grad(loss, weights);
  };
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  configure_default_engine({.threads = std::stoi(words.at(0))});
  const bool sleeps = words.at(2) == "sleeping";
  const Array x = sleeps ? ones({1}) : randn({std::stoi(words.at(3)), std::stoi(words.at(4))});
  const Step step = sleeps ? sleeping(std::stoi(words.at(3))) : dense(x.shape()[1]);
  const auto compiled = compile(step, {.trace_once = words[1] == "once"});
  print_seconds(median_seconds([&] { words[1] == "eager" ? step(x) : compiled(x); }, sleeps ? 1 : 20, 0.5));
} catch (const std::exception& error) {
  fmt::print(stderr, "branches: {}\n", error.what());
  return 1;
}
