// Loads batches of labelled images. Each rank gets its own batches, on its default device.
#pragma once

#include <sluice/io.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "train/program.h"

namespace sluice::training {

struct Images {
  std::shared_ptr<const io::Dataset> dataset{};
  /// Sets the shape, scaling, augmentation, normalisation and threads. The flags supply the rest.
  io::LoaderOptions loader{};
};

/// Opens the split "train" or "t10k" of a folder that holds MNIST's four files, plain or gzipped.
std::shared_ptr<io::Dataset> open_mnist(const std::filesystem::path& folder, const std::string& part);

enum class Part : std::uint8_t { training, validation };

/// Opens a RecordIO file and its `index`, a folder with a subfolder per class, a CIFAR .bin file, or one
/// `part` of a folder of .bin files. The first class folder fills `classes`, and later ones follow that list.
std::shared_ptr<io::Dataset> open_images(Console& console, const std::string& path, const std::string& index,
                                         Part part, std::vector<std::string>& classes);

/// These load one batch before they return, so that unsuitable data fails before training starts.
/// A label that is not below `classes` is an error.
///
/// Shuffles the samples, shards them equally among the ranks, and pads the last batch, as MXNet does.
Feed training_feed(const Run& run, Images images, std::int64_t classes);
/// Yields every sample once, on one of the ranks, in order and without augmentation.
Feed validation_feed(const Run& run, Images images, std::int64_t classes);

/// Repeats one random batch 500 times per epoch.
Feed benchmark_feed(const Run& run, const Shape& image_shape, int classes);

}  // namespace sluice::training
