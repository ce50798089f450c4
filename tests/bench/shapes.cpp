// shapes (lengths MODEL | graphs compiled|eager|fixed): times work whose shapes keep changing. The peer is
// peer_shapes.py.
#include <sluice/io.h>
#include <sluice/sluice.h>

#include "tests/bench/timing.h"

namespace {

using namespace sluice;

/// Prints the time of one turn through sixty lengths, and of the first turn, which plans.
void lengths(const std::string& file) {
  const auto tokens = [](std::int64_t length) {
    return std::vector{randint(0, 1000, {1, length}), ones({1, length}, {DType::int64}),
                       zeros({1, length}, {DType::int64})};
  };
  const Predictor predictor(io::load_model(file), tokens(4));
  std::vector<std::vector<Array>> sentences;
  for (std::int64_t length = 5; length < 65; ++length) sentences.push_back(tokens(length));
  const auto turn = [&] {
    for (const std::vector<Array>& sentence : sentences) predictor(sentence)[0].wait();
  };
  wait_all();
  const auto start = std::chrono::steady_clock::now();
  turn();
  const std::chrono::duration<double> first = std::chrono::steady_clock::now() - start;
  fmt::print("{{\"first\": {}, \"seconds\": {}}}\n", first.count(), median_seconds(turn));
}

/// Passes messages along five edges for each node, three times.
struct GraphNetwork : nn::Module {
  static constexpr std::int64_t kWidth = 64;
  static constexpr int kLayers = 3;

  GraphNetwork() {
    for (int layer = 0; layer < kLayers; ++layer) {
      messages.push_back(&add(fmt::format("message{}", layer), nn::Linear(2 * kWidth, kWidth)));
      updates.push_back(&add(fmt::format("update{}", layer), nn::Linear(2 * kWidth, kWidth)));
    }
  }

  Array forward(const Array& x) override { return head(x); }

  Array scores(Array h, const Array& from, const Array& to) {
    for (int layer = 0; layer < kLayers; ++layer) {
      const Array sent = relu((*messages[layer])(concatenate({take(h, from), take(h, to)}, 1)));
      const Array received = add_along_axis(zeros_like(h), expand_dims(to, 1), sent, 0);
      h = h + relu((*updates[layer])(concatenate({h, received}, 1)));
    }
    return (*this)(h);
  }

  std::vector<nn::Linear*> messages;
  std::vector<nn::Linear*> updates;
  nn::Linear& head = add("head", nn::Linear(kWidth, 8));
};

/// No size comes twice, unless `mode` is "fixed".
void graphs(const std::string& mode) {
  GraphNetwork network;
  optim::Adam optimizer(network.parameters());
  const auto step = [&](const Array& x, const Array& from, const Array& to, const Array& labels) {
    optimizer.minimize(cross_entropy(network.scores(x, from, to), labels));
  };
  const auto compiled = compile(step);
  constexpr int kSteps = 20;
  std::vector<std::array<Array, 4>> batches;
  for (int i = 0; i < 15 * kSteps; ++i) {
    const std::int64_t nodes = mode == "fixed" ? 500 : 350 + (i * 131 % 301);
    const Shape edges{5 * nodes};
    batches.push_back({randn({nodes, GraphNetwork::kWidth}), randint(0, nodes, edges),
                       randint(0, nodes, edges), randint(0, 8, {nodes})});
  }
  wait_all();
  std::vector<double> times;
  for (auto next = batches.begin(); next != batches.end();) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kSteps; ++i, ++next)
      mode == "eager" ? std::apply(step, *next) : std::apply(compiled, *next);
    wait_all();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kSteps);
  }
  std::ranges::sort(times);
  print_seconds(times[times.size() / 2]);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  words.at(0) == "lengths" ? lengths(words.at(1)) : graphs(words.at(1));
} catch (const std::exception& error) {
  fmt::print(stderr, "shapes: {}\n", error.what());
  return 1;
}
