#include "training/feed.h"

#include <sluice/ops.h>

#include <utility>

namespace sluice::training {
namespace {

Feed load(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images, const Options& options) {
  images.batch_size = options.batch_size;
  images.seed = options.seed;
  images.threads = options.data_nthreads;
  const auto loader = std::make_shared<io::Loader>(std::move(dataset), images);
  loader->batch(0, 0).images.wait();
  return {.batches_per_epoch = loader->batches_per_epoch(),
          .batch = [loader](std::int64_t epoch, std::int64_t index) { return loader->batch(epoch, index); }};
}

}  // namespace

Feed training_feed(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images,
                   const Options& options) {
  images.shuffle = true;
  images.last_batch = io::LastBatch::wrap;
  return load(std::move(dataset), std::move(images), options);
}

Feed validation_feed(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images,
                     const Options& options) {
  images.augment = {};
  images.last_batch = io::LastBatch::smaller;
  return load(std::move(dataset), std::move(images), options);
}

Feed benchmark_feed(const Shape& image_shape, const Options& options) {
  io::Batch batch{
      .images = 2 * rand({options.batch_size, image_shape[0], image_shape[1], image_shape[2]}) - 1,
      .labels = astype(options.num_classes * rand({options.batch_size}), DType::int64)};
  return {.batches_per_epoch = 500,
          .batch = [fixed = std::move(batch)](std::int64_t, std::int64_t) { return fixed; }};
}

}  // namespace sluice::training
