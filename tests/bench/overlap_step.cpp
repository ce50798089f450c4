// overlap_step ROUNDS: under mpirun, times ResNet-110's step in several forms, in turn, and prints
// their median seconds as JSON. See distributed.py.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <map>
#include <optional>

#include "models/models.h"
#include "train/console.h"

namespace {

using namespace sluice;

constexpr int kBatch = 128;

/// With no options, a step that speaks to nobody.
std::function<void()> make_step(const parallel::Communicator& world,
                                const std::optional<parallel::DistributeOptions>& options) {
  const auto model = std::make_shared<nn::Sequential>(models::resnet({.layers = 110}));
  optim::Sgd sgd(model->parameters(), {.learning_rate = 0.05, .momentum = 0.9, .weight_decay = 1e-4});
  if (options.has_value()) distribute(*model, sgd, world, *options);
  const Array images = randn({kBatch, 3, 28, 28});
  const Array labels = astype(10 * rand({kBatch}), DType::int64);
  return compile([=]() mutable { sgd.minimize(cross_entropy((*model)(images), labels)); });
}

void measure(const parallel::Communicator& world, int rounds) {
  nn::Sequential model = models::resnet({.layers = 110});
  const Array images = randn({kBatch, 3, 28, 28});
  const Array gradients = zeros({models::count_parameters(model)});
  const std::map<std::string, std::function<void()>> forms = {
      {"forward", compile([&] { return sum(model(images)); })},
      {"alone", make_step(world, std::nullopt)},
      {"communication", [&] { all_reduce(gradients, world); }},
      {"without_overlap", make_step(world, {{.overlap = false}})},
      {"with_overlap", make_step(world, parallel::DistributeOptions{})}};

  std::map<std::string, std::vector<double>> seconds;
  for (int round = 0; round <= rounds; ++round) {
    for (const auto& [name, form] : forms) {
      barrier(world);
      const training::Stopwatch time;
      form();
      barrier(world);
      if (round > 0) seconds[name].push_back(time.seconds());
    }
  }
  std::vector<std::string> fields{fmt::format(R"("bytes_pushed": {}, "model_bytes": {})",
                                              world.traffic().bytes_pushed, 4 * gradients.size())};
  for (auto& [name, times] : seconds) {
    std::ranges::sort(times);
    fields.push_back(fmt::format(R"("{}": {})", name, times[times.size() / 2]));
  }
  if (world.rank() == 0) fmt::print("{{{}}}\n", fmt::join(fields, ", "));
}

}  // namespace

int main(int argc, char** argv) {
  const int rounds = argc > 1 ? std::stoi(argv[1]) : 7;
  parallel::launch([&](const parallel::Communicator& world) { measure(world, rounds); });
}
