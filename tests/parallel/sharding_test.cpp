// The oracle is the same training with no sharding, on one rank with the whole batch.
#include <sluice/io.h>
#include <sluice/sluice.h>

#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>

#include <unistd.h>
#include "graph/optim/optimizer.h"
#include "tests/parallel/jobs.h"

namespace sluice::testing::sharding_test {
namespace {

constexpr int kBatch = 24;

struct Recipe {
  std::string name;
  parallel::DistributeOptions options{.shard = true};
  optim::StepOptions step{};
  bool freezes = false;
};

optim::Optimizer optimizer_for(const nn::Module& model, const Recipe& recipe) {
  if (recipe.name == "SGD") return optim::Sgd(model.parameters(), {.learning_rate = 0.1, .momentum = 0.9});
  if (recipe.name == "RMSProp")
    return optim::RmsProp(model.parameters(), {.epsilon = 1e-2, .centered = true});
  return optim::AdamW(model.parameters(), {.learning_rate = 0.02, .epsilon = 1e-3, .weight_decay = 0.1},
                      recipe.step);
}

nn::Sequential network_of(int layers, int width) {
  seed(3);
  nn::Sequential model(nn::Linear(7, width));
  for (int i = 0; i < layers; ++i) model.append(nn::Sequential(nn::Tanh(), nn::Linear(width, width)));
  return model;
}

struct Training {
  Training(const Recipe& recipe, const Communicator& ranks, int layers = 2, int width = 37)
      : world(ranks),
        model(network_of(layers, width)),
        optimizer(optimizer_for(model, recipe)),
        every(recipe.step.micro_batches) {
    distribute(model, optimizer, world, recipe.options);
    if (recipe.freezes) model.freeze("1");
  }

  void run(int first, int end, bool compiled) {
    for (int number = first * every; number < end * every; ++number) {
      const int rows = kBatch / world.size();
      const Array all = Generator(number).array({kBatch, 7});
      const Array x =
          to_device(slice(all, 0, {world.rank() * rows, (world.rank() + 1) * rows}), default_device());
      if ((number + 1) % every != 0) {
        optimizer.accumulate(loss(x));
      } else {
        compiled ? step(x) : optimizer.minimize(loss(x));
      }
    }
  }

  Array loss(const Array& x) { return cross_entropy(model(x), argmax(x, 1)); }

  [[nodiscard]] Floats weights() const {
    Floats all;
    for (const nn::Parameter& each : model.parameters())
      std::ranges::copy(values(each.value), std::back_inserter(all));
    return all;
  }

  Communicator world;
  nn::Sequential model;
  optim::Optimizer optimizer;
  int every;
  Compiled<void(const Array&)> step{[this](const Array& x) { optimizer.minimize(loss(x)); }};
};

std::vector<Job> jobs_without_servers() {
  std::vector<Job> all = jobs();
  std::erase_if(all, [](const Job& job) { return job.servers > 0 || job.ranks() == 1; });
  if (all.empty()) SKIP("it needs several ranks");
  return all;
}

void check_matches(const Floats& weights, const Floats& expected) {
  CHECK(relative_error(weights, {expected.begin(), expected.end()}) < (on_real_gpu() ? 3e-3 : 2e-5));
}

TEST_CASE("a sharded optimiser trains as a whole one does, and its replicas stay bit-identical", "[ranks]") {
  for (const Recipe& recipe :
       std::vector<Recipe>{{"AdamW"},
                           {"SGD", {.overlap = false, .shard = true}},
                           {"RMSProp", {.store = parallel::StoreType::local, .shard = true}},
                           {"small buckets", {.bucket_bytes = 1024, .shard = true}},
                           {"a step's options",
                            {.bucket_bytes = 8192, .shard = true},
                            {.micro_batches = 2, .clip_norm = 0.1, .loss_scale = 64}},
                           {"frozen layers", {.shard = true}, {}, true}}) {
    Training alone(recipe, {});
    alone.run(0, 4, false);
    for (const Job& job : jobs_without_servers()) {
      for (const bool compiled : {false, true}) {
        CAPTURE(recipe.name, job.name(), compiled);
        for (const auto& [rank, result] : on_ranks(job, [&](const Communicator& world) {
               Training training(recipe, world);
               training.run(0, 4, compiled);
               return std::pair(training.weights(), is_same_everywhere(training.weights(), world));
             })) {
          check_matches(result.first, alone.weights());
          CHECK(result.second);
        }
      }
    }
  }
}

TEST_CASE("sharding divides the state, and leaves only a few buckets of gradients whole", "[ranks]") {
  constexpr double kWeights = 48 * 64 * 65;
  for (const Job& job : jobs_without_servers()) {
    if (default_device().is_gpu() && !has_links(job)) continue;
    for (const auto& [rank, floats] : on_ranks(job, [&](const Communicator& world) {
           Training training({"AdamW", {.bucket_bytes = 40000, .shard = true}}, world, 48, 64);
           training.run(0, 1, true);
           double state = 0;
           for (const auto& slot : detail::OptimizerAccess::state(training.optimizer).slots())
             state += static_cast<double>(slot.state[0].size() + slot.state[1].size());
           return std::pair(state, static_cast<double>(training.step.memory_plan().arena) / sizeof(float));
         })) {
      CAPTURE(job.name(), rank);
      CHECK(floats.first < 2.1 * kWeights / job.ranks());
      // The activations take up to a fifth as much as the weights.
      CHECK(floats.second < (0.48 + (1.0 / job.ranks())) * kWeights);
    }
  }
}

TEST_CASE("a sharded checkpoint resumes on another number of ranks", "[ranks]") {
  const Recipe recipe{"AdamW", {.bucket_bytes = 8192, .shard = true}};
  Training whole(recipe, {});
  whole.run(0, 6, false);
  for (const Job& job : jobs_without_servers()) {
    CAPTURE(job.name());
    const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                       ("sluice-shards-" + std::to_string(getpid()) + ".safetensors");
    const auto two_steps = [&](const Communicator& world, int first) {
      Training training(recipe, world);
      io::Checkpointer checkpoints(training.model, world);
      checkpoints.track("adam", training.optimizer);
      if (first > 0) checkpoints.restore(path);
      training.run(first, first + 2, true);
      checkpoints.save(path);
      checkpoints.wait();
      return training.weights();
    };
    // The ranks hand over to one alone, which hands back to them.
    const auto first = on_ranks(job, [&](const Communicator& world) { return two_steps(world, 0); });
    if (first[0].rank == 0) two_steps({}, 2);
    for (const auto& [rank, weights] :
         on_ranks(job, [&](const Communicator& world) { return two_steps(world, 4); }))
      check_matches(weights, whole.weights());
    std::filesystem::remove(path);
  }
}

TEST_CASE("a checkpointer of one rank refuses a sharded optimiser", "[ranks]") {
  for (const Job& job : jobs_without_servers()) {
    for (const auto& [rank, message] : on_ranks(job, [](const Communicator& world) -> std::string {
           Training training({"AdamW"}, world);
           try {
             io::Checkpointer(training.model).track("adam", training.optimizer);
             return "accepted";
           } catch (const Error& error) {
             return error.what();
           }
         })) {
      CHECK_THAT(message, Catch::Matchers::ContainsSubstring("needs their Communicator"));
    }
  }
}

TEST_CASE("what cannot be sharded is refused by name") {
  using Catch::Matchers::ContainsSubstring;
  const nn::Sequential model = network_of(1, 4);
  optim::Sgd sgd(model.parameters());
  CHECK_THROWS_WITH(
      parallel::distribute(model, sgd, {},
                           {.compression = {parallel::Compression::Type::two_bit}, .shard = true}),
      ContainsSubstring("cannot compress"));
  optim::Muon muon({.parameters = {model.parameters()[0]}}, {.parameters = {model.parameters()[1]}});
  CHECK_THROWS_WITH(parallel::distribute(model, muon, {}, {.shard = true}),
                    ContainsSubstring("Muon updates whole matrices"));
}

}  // namespace
}  // namespace sluice::testing::sharding_test
