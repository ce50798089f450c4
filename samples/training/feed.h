// Where the batches come from. Each rank has its own, on its default device.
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
/// Shuffled, shared equally among the ranks, and with the last batch filled up, as in MXNet.
Feed training_feed(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images,
                   const Options& options, const parallel::Communicator& world);
/// Every sample once, on one of the ranks, in order and without augmentation.
Feed validation_feed(const std::shared_ptr<const io::Dataset>& dataset, io::LoaderOptions images,
                     const Options& options, const parallel::Communicator& world);

/// One random batch again and again, 500 times an epoch.
Feed benchmark_feed(const Shape& image_shape, const Options& options, const parallel::Communicator& world);

}  // namespace sluice::training
