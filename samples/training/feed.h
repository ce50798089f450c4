// Where the batches come from. All are made on the default device.
#pragma once

#include <sluice/io.h>

#include <cstdint>
#include <functional>
#include <memory>

#include "training/options.h"

namespace sluice::training {

/// A default one has no batches.
struct Feed {
  std::int64_t batches_per_epoch = 0;
  std::function<io::Batch(std::int64_t epoch, std::int64_t index)> batch{};
};

/// `images` gives the shape, the normalisation and the augmentation, and `options` the rest. These
/// load one batch before they return, so that data that does not fit fails before training starts.
///
/// Shuffled, and with the last batch filled up, as in MXNet.
Feed training_feed(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images,
                   const Options& options);
/// Every sample once, in order and without augmentation.
Feed validation_feed(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images,
                     const Options& options);

/// One random batch again and again, 500 times an epoch.
Feed benchmark_feed(const Shape& image_shape, const Options& options);

}  // namespace sluice::training
