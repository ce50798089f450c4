#include "train/classifier.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/sluice.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "models/models.h"
#include "train/fit.h"
#include "train/report/json.h"

namespace sluice::training {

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
  Task task{.name = std::move(name), .model = model};
  std::vector<metrics::Accuracy> accuracies;
  task.metrics.push_back({.name = "accuracy", .figure = accuracies.emplace_back()});
  if (top_k > 0) {
    task.metrics.push_back(
        {.name = fmt::format("top_k_accuracy_{}", top_k), .figure = accuracies.emplace_back(top_k)});
  }
  task.loss = [&model, accuracies, label_smoothing](const Batch& batch) mutable {
    const Array scores = astype(model(batch.inputs), DType::float32);
    for (metrics::Accuracy& accuracy : accuracies) accuracy.add(scores, batch.targets);
    return cross_entropy(scores, batch.targets, {.smoothing = label_smoothing});
  };
  return task;
}

void complete_classification(Task& task, const Run& run, const ClassifierData& data, int classes) {
  const io::LoaderOptions& images = data.validation.loader;
  const auto listed = [](const auto& numbers) { return fmt::to_string(fmt::join(numbers, ",")); };
  task.metadata = {{"image_shape", listed(images.image_shape)},
                   {"mean", listed(images.mean)},
                   {"stddev", listed(images.stddev)},
                   {"shorter_side", std::to_string(images.shorter_side)}};
  if (!data.classes.empty()) task.metadata["classes"] = json_text(nlohmann::json(data.classes));
  task.save_onnx = [&model = task.model, shape = data.training.loader.image_shape](
                       const std::string& path, const io::SaveOnnxOptions& onnx) {
    io::save_onnx(path, model, zeros({1, shape[0], shape[1], shape[2]}), onnx);
  };
  if (data.validation.dataset) task.validation = validation_feed(run, data.validation, classes);
  if (data.examples > 0) {
    task.scheduled_batches =
        std::max<std::int64_t>(data.examples / run.world.processes() / run.options.batch_size, 1);
  }
}

void fit_classifier(const Run& run, const ClassifierOptions& options, ClassifierData data) {
  const int classes = options.num_classes;
  if (options.top_k > classes) {
    throw Error(fmt::format("--top-k {} is more than the {} classes", options.top_k, classes));
  }
  const Shape shape = data.training.loader.image_shape;
  data.training.loader.threads = data.validation.loader.threads = options.data_nthreads;
  data.training.loader.cache_bytes = data.validation.loader.cache_bytes =
      static_cast<std::size_t>(options.data_cache_mib) << 20U;
  if (data.examples == 0 && data.training.dataset) data.examples = std::ssize(*data.training.dataset);
  const Feed training = data.training.dataset ? training_feed(run, data.training, classes)
                                              : benchmark_feed(run, shape, classes);

  // The program's default depth applies only to "resnet".
  const int layers = options.network == "resnet" || run.flags.given("num-layers") ? options.num_layers : 0;
  nn::Sequential model =
      models::make(options.network, {.image_shape = shape, .classes = classes, .layers = layers});
  Task task = classification(options.network, model, options.top_k, options.label_smoothing);
  task.training = training;
  complete_classification(task, run, data, classes);
  task.metadata.insert({{"network", options.network},
                        {"num_layers", std::to_string(layers)},
                        {"num_classes", std::to_string(classes)}});

  fit(run, task);
}

}  // namespace sluice::training
