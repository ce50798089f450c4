#include <sluice/sluice.h>

#include <catch2/matchers/catch_matchers_vector.hpp>
#include <numeric>

#include "models/models.h"
#include "tests/samples/support.h"
#include "train/classifier.h"
#include "train/optimizers.h"

namespace sluice::training::testing::trainer_test {
namespace {

/// A ResNet-8 and Fashion-MNIST, the same at every call.
struct Experiment {
  explicit Experiment(const Options& options) : eager(options.eager) {
    task.optimizers = {start_optimizer(model, options, {})};
  }

  static nn::Sequential seeded_model() {
    seed(3);
    return models::resnet({.image_shape = {1, 28, 28}, .layers = 8});
  }

  Batch batch(int index) {
    const io::Batch loaded = loader.batch(0, index);
    return {loaded.images, loaded.labels};
  }

  std::vector<float> train(int count, double rate) {
    std::vector<float> losses;
    task.training = loader;
    task.after_step = [&](const Progress& progress) { losses.push_back(progress.loss.item<float>()); };
    task.optimizers[0].set_learning_rate(rate);
    const History history = fit(task, {.max_steps = count, .eager = eager, .log = LogStyle::quiet});
    accuracies = {history.training("accuracy"), history.training("top_k_accuracy_3")};
    return losses;
  }

  /// The parameters and the running statistics.
  [[nodiscard]] std::vector<float> state() const {
    std::vector<float> all;
    const auto append = [&](const auto& named) {
      for (const float value : named.value.template to_vector<float>()) all.push_back(value);
    };
    std::ranges::for_each(model.parameters(), append);
    std::ranges::for_each(model.buffers(), append);
    return all;
  }

  std::filesystem::path data = path_from("SLUICE_FASHION_MNIST");
  io::Loader loader{
      io::open_idx_dataset(data / "t10k-images-idx3-ubyte.gz", data / "t10k-labels-idx1-ubyte.gz"),
      {.batch_size = 32, .image_shape = {1, 28, 28}}};
  nn::Sequential model = seeded_model();
  Task task = classification("resnet", model, 3);
  bool eager;
  /// Holds the accuracy and the top-3 accuracy of the last call of `train`.
  std::vector<double> accuracies;
};

TEST_CASE("the loss falls on real images") {
  Experiment experiment({});
  const std::vector<float> losses = experiment.train(60, 0.05);
  const float first = std::accumulate(losses.begin(), losses.begin() + 10, 0.0F) / 10;
  const float last = std::accumulate(losses.end() - 10, losses.end(), 0.0F) / 10;
  CHECK(last < 0.7 * first);
  CHECK(experiment.accuracies.at(0) > 0.3);
}

TEST_CASE("eager and compiled training agree") {
  const std::string optimizer = GENERATE("sgd", "nag");
  Experiment compiled({.optimizer = optimizer});
  Experiment eager({.optimizer = optimizer, .eager = true});
  for (const double rate : {0.05, 0.01}) {
    CHECK_THAT(eager.train(2, rate), Catch::Matchers::Approx(compiled.train(2, rate)).margin(1e-4));
  }
  CHECK_THAT(eager.state(), Catch::Matchers::Approx(compiled.state()).epsilon(1e-3).margin(1e-4));
  CHECK(eager.accuracies == compiled.accuracies);
}

TEST_CASE("evaluation leaves the model alone, and training goes on after it") {
  const bool eager = GENERATE(false, true);
  Experiment experiment({.eager = eager});
  Experiment undisturbed({.eager = eager});
  experiment.train(2, 0.05);
  undisturbed.train(2, 0.05);

  const std::vector<float> before = experiment.state();
  const Batch batch = experiment.batch(5);
  const Record measured = evaluate(experiment.task, full_batch(batch.arrays), {.eager = eager});
  const std::vector<float> scores = experiment.model(batch[0]).to_vector<float>();
  const std::vector<std::int64_t> labels = batch[1].to_vector<std::int64_t>();
  std::vector<double> shares(2);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const std::span row(&scores[10 * i], 10);
    const auto better = std::ranges::count_if(row, [&](float score) { return score > row[labels[i]]; });
    shares[0] += better < 1 ? 1.0 / 32 : 0;
    shares[1] += better < 3 ? 1.0 / 32 : 0;
  }
  CHECK(std::vector{measured.at("accuracy"), measured.at("top_k_accuracy_3")} == shares);
  CHECK(experiment.state() == before);
  CHECK_THAT(experiment.train(2, 0.05), Catch::Matchers::Approx(undisturbed.train(2, 0.05)).margin(1e-4));
}

}  // namespace
}  // namespace sluice::training::testing::trainer_test
