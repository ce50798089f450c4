// Trains an image classifier on IDX files, as MNIST and Fashion-MNIST come. See docs/training.md.
// The networks are in models/, and examples/ has programs that use the same loop with no flags.
#include <sluice/sluice.h>

#include <algorithm>
#include <string>

#include "train/classifier.h"
#include "train/fit.h"

namespace {

using namespace sluice;
using namespace sluice::training;

/// Every rank runs this, on its own share of each batch.
void train(const Run& run, const ClassifierOptions& options, const std::string& folder) {
  // The data are the images at their own size, with pixels from 0 to 1.
  const auto training_images = open_mnist(folder, "train");
  const io::Image first = training_images->get(0).image;
  const io::LoaderOptions loading = with_loading_flags(
      {.image_shape = {first.channels, first.height, first.width}, .stddev = {255}}, options);

  nn::Sequential net = make_network(run, options, loading.image_shape);

  // One function gives a batch's loss, in training and in validation, and adds to the metrics.
  metrics::Accuracy accuracy;
  metrics::Accuracy top_k(std::max(options.top_k, 1));
  const auto loss = [&](const Batch& batch) {
    const Array scores = astype(net(batch[0]), DType::float32);
    const Array& labels = batch[1];
    accuracy.add(scores, labels);
    if (options.top_k > 0) top_k.add(scores, labels);
    return cross_entropy(scores, labels, {.smoothing = options.label_smoothing});
  };

  Task task{.model = net,
            .training = training_feed(run, {training_images, loading}, options.num_classes),
            .validation = validation_feed(run, {open_mnist(folder, "t10k"), loading}, options.num_classes),
            .loss = loss,
            .metrics = {{"accuracy", accuracy}},
            .name = options.network};
  if (options.top_k > 0) task.metrics.emplace_back("top_k_accuracy_" + std::to_string(options.top_k), top_k);
  // With these, `predict` can run the checkpoints and the ONNX file.
  describe_images(task, loading);
  describe_network(task, run, options);

  // The flags choose the optimiser, the schedule and the checkpoints. As in MXNet, the schedule counts only
  // whole batches.
  const std::int64_t whole_batches =
      std::ssize(*training_images) / run.world.processes() / run.options.batch_size;
  fit(run, task, whole_batches);
}

}  // namespace

int main(int argc, char** argv) {
  Program program("train_mnist", "Trains an image classifier on IDX files.",
                  {.num_epochs = 20, .batch_size = 64, .lr_step_epochs = {10}, .disp_batches = 100});
  ClassifierOptions options{.network = "mlp", .num_layers = 20};
  std::string folder = io::sample_data("fashion-mnist");
  add_flags(program.flags, options);
  program.flags.add_text("data-dir", folder,
                         "Holds MNIST's four files under their usual names, plain or gzipped");
  return program.run(argc, argv, [&](const Run& run) { train(run, options, folder); });
}
