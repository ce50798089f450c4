// libtorch_overhead addition|step|table|cache: the peer of overhead.cpp.
#include <torch/torch.h>

#include <chrono>
#include <iostream>
#include <map>
#include <string_view>

namespace {

template <typename Body>
double seconds_per_call(int calls, Body body) {
  for (int i = 0; i < calls / 4; ++i) body();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

double addition() {
  auto a = torch::ones({16});
  const auto b = torch::ones({16});
  return seconds_per_call(1'000'000, [&] { a = a + b; });
}

double table_write() {
  auto table = torch::zeros({2'000'000, 16});
  const auto rows = torch::randint(2'000'000, {8192}, torch::kLong);
  const auto values = torch::randn({8192, 16});
  return seconds_per_call(1000, [&] { table.index_put_({rows}, values); });
}

double cache_write() {
  const auto cache = torch::zeros({8, 16, 4096, 64});
  const auto values = torch::randn({8, 16, 64});
  int calls = 0;
  return seconds_per_call(20'000, [&] { cache.select(2, ++calls % 4096).copy_(values); });
}

double perceptron() {
  namespace nn = torch::nn;
  nn::Sequential net(nn::Linear(784, 128), nn::ReLU(), nn::Linear(128, 64), nn::ReLU(), nn::Linear(64, 10));
  torch::optim::SGD sgd(net->parameters(), torch::optim::SGDOptions(0.01).momentum(0.9));
  const auto images = torch::randn({64, 784});
  const auto labels = torch::randint(10, {64}, torch::kLong);
  return seconds_per_call(1000, [&] {
    sgd.zero_grad();
    nn::functional::cross_entropy(net->forward(images), labels).backward();
    sgd.step();
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string_view, double (*)()> measures = {
      {"addition", addition}, {"step", perceptron}, {"table", table_write}, {"cache", cache_write}};
  std::cout << "{\"seconds\": " << measures.at(argc > 1 ? argv[1] : "")() << "}\n";
}
