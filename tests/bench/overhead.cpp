// overhead WHAT: times one of Sluice's fixed costs, and prints it as JSON. See bench.py.
#include <fmt/format.h>
#include <sluice/sluice.h>

#include <ctime>
#include <functional>
#include <map>
#include <random>
#include <sstream>

#include "models/models.h"
#include "train/console.h"

namespace {

using namespace sluice;

template <typename Body>
double seconds_per_call(int calls, Body body) {
  for (int i = 0; i < calls / 4; ++i) body();
  wait_all();
  const training::Stopwatch time;
  for (int i = 0; i < calls; ++i) body();
  wait_all();
  return time.seconds() / calls;
}

double addition() {
  Array a = ones({16});
  const Array b = ones({16});
  const double seconds = seconds_per_call(1'000'000, [&] { a = a + b; });
  if (mean(a).item<float>() != 1'250'001) throw Error("the sum is wrong");
  return seconds;
}

/// Writes 8,192 rows of a table of two million.
double table_write() {
  const Array table = zeros({2'000'000, 16});
  const Array rows = randint(0, 2'000'000, {8192});
  const Array values = randn({8192, 16});
  return seconds_per_call(1000, [&] { table(rows) = values; });
}

/// Writes one position of a cache of 128 MiB.
double cache_write(bool eager) {
  const Array cache = zeros({8, 16, 4096, 64});
  const Array values = randn({8, 16, 64});
  const auto store = [&](int position) { cache(Slice{}, Slice{}, position) = values; };
  const auto compiled = compile(store);
  int calls = 0;
  return seconds_per_call(20'000, [&] { eager ? store(++calls % 4096) : compiled(++calls % 4096); });
}

struct Perceptron {
  nn::Sequential net{nn::Linear(784, 128), nn::Relu(), nn::Linear(128, 64), nn::Relu(), nn::Linear(64, 10)};
  optim::Sgd sgd{net.parameters(), {.learning_rate = 0.01, .momentum = 0.9}};
  Array images = randn({64, 784});
  Array labels = astype(10 * rand({64}), DType::int64);

  void step(const Array& x, const Array& y) { sgd.minimize(cross_entropy(net(x), y)); }
};

double perceptron(bool eager, const CompileOptions& options = {}) {
  Perceptron model;
  const auto compiled = compile([&](const Array& x, const Array& y) { model.step(x, y); }, options);
  return seconds_per_call(
      1000, [&] { eager ? model.step(model.images, model.labels) : compiled(model.images, model.labels); });
}

/// What the profiler costs an eager step of the perceptron while it is off. That is far below the noise of a
/// step, so this times its dearest hook alone, and counts one for every event in a trace of the step.
double hooks() {
  Perceptron model;
  wait_all();
  Profiler profiler;
  model.step(model.images, model.labels);
  std::ostringstream trace;
  profiler.stop().write_trace(trace);
  const std::string text = trace.str();
  double events = 0;
  for (auto at = text.find("\"ph\""); at != std::string::npos; at = text.find("\"ph\"", at + 1)) ++events;
  if (events == 0) throw Error("the trace is empty");
  return events * seconds_per_call(10'000'000, [] { const ProfileRange range("step"); });
}

/// Each task reads two of 64 variables and updates a third, as in taskflow_overhead.cpp.
double task() {
  constexpr int kTasks = 1'000'000;
  constexpr unsigned kVariables = 64;
  Engine engine({.threads = 2});
  std::vector<std::uint64_t> value(kVariables, 1);
  std::vector<Variable> variables(kVariables);
  for (Variable& variable : variables) variable = engine.new_variable();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the peer's sequence
  const training::Stopwatch time;
  for (int i = 0; i < kTasks; ++i) {
    const unsigned a = random() % kVariables;
    const unsigned b = (a + 1 + (random() % 31)) % kVariables;
    const unsigned c = (a + 32 + (random() % 32)) % kVariables;
    engine.push([&value, a, b, c] { value[c] += (value[a] * 3) + value[b]; },
                {.reads = {variables[a], variables[b]}, .writes = {variables[c]}});
  }
  engine.wait_all();
  const double seconds = time.seconds() / kTasks;
  fmt::print("result {}\n", value[0]);
  return seconds;
}

/// Tracing, differentiating, the passes, preparing kernels and planning memory.
double planning(int layers) {
  nn::Sequential net = models::resnet({.layers = layers});
  optim::Sgd sgd(net.parameters(), {.momentum = 0.9});
  wait_all();
  const training::Stopwatch time;
  Graph graph;
  const Array loss = cross_entropy(net(graph.input("images", {128, 3, 28, 28})),
                                   graph.input("labels", {128}, {.dtype = DType::int64}));
  sgd.minimize(loss);
  const CompiledGraph step = graph.compile({loss});
  return time.seconds();
}

/// The caller's processor time for a compiled step of ResNet-110: tracing, finding the plan and queueing the
/// run. It does not depend on the batch's size, and a small one keeps the run short.
double tracing() {
  constexpr int kCalls = 200;
  nn::Sequential net = models::resnet({.layers = 110});
  optim::Sgd sgd(net.parameters(), {.learning_rate = 1e-4, .momentum = 0.9});
  const auto step = compile([&](const Array& x, const Array& y) {
    Array loss = cross_entropy(net(x), y);
    sgd.minimize(loss);
    return loss;
  });
  const Array images = randn({2, 3, 28, 28});
  const Array labels = zeros({2}, {.dtype = DType::int64});
  const auto thread_seconds = [] {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) + (1e-9 * static_cast<double>(now.tv_nsec));
  };
  step(images, labels).wait();
  const double start = thread_seconds();
  for (int call = 0; call < kCalls; ++call) step(images, labels).wait();
  return (thread_seconds() - start) / kCalls;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, std::function<double()>> measures = {
      {"addition", addition},
      {"eager", [] { return perceptron(true); }},
      {"compiled", [] { return perceptron(false); }},
      {"traced_once", [] { return perceptron(false, {.trace_once = true}); }},
      {"trace110", tracing},
      {"table", table_write},
      {"cache", [] { return cache_write(true); }},
      {"compiled_cache", [] { return cache_write(false); }},
      {"hooks", hooks},
      {"task", task},
      {"plan110", [] { return planning(110); }},
      {"plan1202", [] { return planning(1202); }}};
  fmt::print("{{\"seconds\": {}}}\n", measures.at(argc > 1 ? argv[1] : "")());
} catch (const std::exception& error) {
  fmt::print(stderr, "overhead: {}\n", error.what());
  return 1;
}
