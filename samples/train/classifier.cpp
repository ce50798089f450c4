#include "train/classifier.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/io/onnx.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "models/models.h"
#include "train/fit.h"
#include "train/json.h"

namespace sluice::training {
namespace {

/// The program's default depth applies only to "resnet".
int depth_of(const Run& run, const ClassifierOptions& options) {
  return options.network == "resnet" || run.flags.given("num-layers") ? options.num_layers : 0;
}

}  // namespace

void add_flags(Flags& flags, ClassifierOptions& options) {
  flags.add_choice("network", options.network, models::names(), "The network");
  flags.add_number("num-layers", options.num_layers, {.min = 0}, "The depth of resnet, resnext or vgg");
  flags.add_number("num-classes", options.num_classes, {.min = 1}, "The number of classes");
  flags.add_number("top-k", options.top_k, {.min = 0}, "Also report top-k accuracy; 0 for none");
  flags.add_number("label-smoothing", options.label_smoothing, {.min = 0, .max = 1},
                   "The share of each label that the loss spreads over all classes");
  flags.add_number("data-cache-mib", options.data_cache_mib, {.min = 0},
                   "Keep a data set's images decoded, if they fit in so many MiB");
  flags.add_number("data-nthreads", options.data_nthreads, {.min = 1, .max = 1024}, "Threads that load data");
}

Task classification(std::string name, nn::Module& model, int top_k, double label_smoothing) {
  Task task{.model = model, .name = std::move(name)};
  std::vector<metrics::Accuracy> accuracies;
  task.metrics.emplace_back("accuracy", accuracies.emplace_back());
  if (top_k > 0)
    task.metrics.emplace_back(fmt::format("top_k_accuracy_{}", top_k), accuracies.emplace_back(top_k));
  task.loss = [&model, accuracies, label_smoothing](const Batch& batch) mutable {
    const Array scores = astype(model(batch[0]), DType::float32);
    for (metrics::Accuracy& accuracy : accuracies) accuracy.add(scores, batch[1]);
    return cross_entropy(scores, batch[1], {.smoothing = label_smoothing});
  };
  return task;
}

nn::Sequential make_network(const Run& run, const ClassifierOptions& options, const Shape& image_shape) {
  if (options.top_k > options.num_classes)
    throw Error(fmt::format("--top-k {} is more than the {} classes", options.top_k, options.num_classes));
  return models::make(
      options.network,
      {.image_shape = image_shape, .classes = options.num_classes, .layers = depth_of(run, options)});
}

io::LoaderOptions with_loading_flags(io::LoaderOptions loader, const ClassifierOptions& options) {
  loader.threads = options.data_nthreads;
  loader.cache_bytes = static_cast<std::size_t>(options.data_cache_mib) << 20U;
  return loader;
}

void describe_images(Task& task, const io::LoaderOptions& images, const std::vector<std::string>& classes) {
  const auto listed = [](const auto& numbers) { return fmt::to_string(fmt::join(numbers, ",")); };
  task.metadata.insert({{"image_shape", listed(images.image_shape)},
                        {"mean", listed(images.mean)},
                        {"stddev", listed(images.stddev)},
                        {"shorter_side", std::to_string(images.shorter_side)}});
  if (!classes.empty()) task.metadata["classes"] = json_text(nlohmann::json(classes));
  task.save_onnx = [&model = task.model, shape = images.image_shape](const std::string& path,
                                                                     const auto& metadata) {
    io::save_onnx(path, model, zeros({1, shape[0], shape[1], shape[2]}), {.metadata = metadata});
  };
}

void describe_network(Task& task, const Run& run, const ClassifierOptions& options) {
  task.metadata.insert({{"network", options.network},
                        {"num_layers", std::to_string(depth_of(run, options))},
                        {"num_classes", std::to_string(options.num_classes)}});
}

void fit_images(const Run& run, Task task, const ClassifierData& data, int classes) {
  if (data.validation.dataset) task.validation = validation_feed(run, data.validation, classes);
  describe_images(task, data.validation.loader, data.classes);
  const std::int64_t per_epoch = data.examples / run.world.processes() / run.options.batch_size;
  fit(run, std::move(task), data.examples > 0 ? std::max<std::int64_t>(per_epoch, 1) : 0);
}

void fit_classifier(const Run& run, const ClassifierOptions& options, ClassifierData data) {
  const int classes = options.num_classes;
  const Shape shape = data.training.loader.image_shape;
  data.training.loader = with_loading_flags(data.training.loader, options);
  data.validation.loader = with_loading_flags(data.validation.loader, options);
  if (data.examples == 0 && data.training.dataset) data.examples = std::ssize(*data.training.dataset);
  const Feed training = data.training.dataset ? training_feed(run, data.training, classes)
                                              : benchmark_feed(run, shape, classes);

  nn::Sequential model = make_network(run, options, shape);
  Task task = classification(options.network, model, options.top_k, options.label_smoothing);
  task.training = training;
  describe_network(task, run, options);
  fit_images(run, std::move(task), data, classes);
}

}  // namespace sluice::training
