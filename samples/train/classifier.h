// Trains a network from the model zoo to classify images.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "train/images.h"
#include "train/program.h"

namespace sluice::training {

/// Each member holds the flag of the same name.
struct ClassifierOptions {
  std::string network = "resnet";
  int num_layers = 110;
  int num_classes = 10;
  int top_k = 0;
  double label_smoothing = 0;
  int data_nthreads = 4;
  int data_cache_mib = 256;
};

void add_flags(Flags& flags, ClassifierOptions& options);

struct ClassifierData {
  /// If there is no data set, training uses one random batch of this shape.
  Images training{};
  /// If there is no data set, validation is skipped.
  Images validation{};
  /// Sets an epoch's size for the learning-rate schedule, if that differs from the data set's size.
  std::int64_t examples = 0;
  /// Holds the names of the classes, if they have any.
  std::vector<std::string> classes{};
};

/// Returns a cross-entropy task with no feeds. It logs "accuracy", and "top_k_accuracy_K" if `top_k` > 0.
Task classification(std::string name, nn::Module& model, int top_k, double label_smoothing = 0);

/// Builds the network that the flags choose. Throws if `--top-k` does not suit it.
nn::Sequential make_network(const Run& run, const ClassifierOptions& options, const Shape& image_shape);

/// Returns the options with the flags' threads and cache.
io::LoaderOptions with_loading_flags(io::LoaderOptions loader, const ClassifierOptions& options);

/// Gives the task what a user of the trained model needs: the ONNX export, and metadata that describes the
/// preprocessing and names the classes.
void describe_images(Task& task, const io::LoaderOptions& images,
                     const std::vector<std::string>& classes = {});
/// Adds the metadata from which the tools rebuild the network of the zoo.
void describe_network(Task& task, const Run& run, const ClassifierOptions& options);

/// Gives a classification task its validation feed and `describe_images`, and trains it.
void fit_images(const Run& run, Task task, const ClassifierData& data, int classes);

void fit_classifier(const Run& run, const ClassifierOptions& options, ClassifierData data);

}  // namespace sluice::training
