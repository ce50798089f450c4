#include "training/feed.h"

#include <sluice/ops.h>

#include <utility>

namespace sluice::training {
namespace {

/// A rank's stretch of a data set.
class Stretch final : public io::Dataset {
 public:
  Stretch(std::shared_ptr<const io::Dataset> whole, const parallel::Communicator& world)
      : whole_(std::move(whole)),
        begin_(whole_->size() * world.rank() / world.size()),
        end_(whole_->size() * (world.rank() + 1) / world.size()) {}

  [[nodiscard]] std::size_t size() const override { return end_ - begin_; }
  [[nodiscard]] io::Sample get(std::size_t index) const override { return whole_->get(begin_ + index); }
  [[nodiscard]] std::string describe(std::size_t index) const override {
    return whole_->describe(begin_ + index);
  }

 private:
  std::shared_ptr<const io::Dataset> whole_;
  std::size_t begin_;
  std::size_t end_;
};

Feed load(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images, const Options& options,
          const parallel::Communicator& world) {
  images.batch_size = batch_of_rank(options, world);
  images.seed = options.seed;
  images.threads = options.data_nthreads;
  images.device = world.device();
  const auto loader = std::make_shared<io::Loader>(std::move(dataset), images);
  loader->batch(0, 0).images.wait();
  return {.batches_per_epoch = loader->batches_per_epoch(),
          .batch = [loader](std::int64_t epoch, std::int64_t index) { return loader->batch(epoch, index); }};
}

}  // namespace

Feed training_feed(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions images,
                   const Options& options, const parallel::Communicator& world) {
  images.shuffle = true;
  images.last_batch = io::LastBatch::wrap;
  images.shard = world.rank();
  images.shards = world.size();
  return load(std::move(dataset), std::move(images), options, world);
}

Feed validation_feed(const std::shared_ptr<const io::Dataset>& dataset, io::LoaderOptions images,
                     const Options& options, const parallel::Communicator& world) {
  images.augment = {};
  images.last_batch = io::LastBatch::smaller;
  auto own = std::make_shared<Stretch>(dataset, world);
  if (own->size() == 0 && dataset->size() > 0) return {};
  return load(std::move(own), std::move(images), options, world);
}

Feed benchmark_feed(const Shape& image_shape, const Options& options, const parallel::Communicator& world) {
  const int samples = batch_of_rank(options, world);
  io::Batch batch{.images = 2 * rand({samples, image_shape[0], image_shape[1], image_shape[2]}) - 1,
                  .labels = astype(options.num_classes * rand({samples}), DType::int64)};
  return {.batches_per_epoch = 500,
          .batch = [fixed = std::move(batch)](std::int64_t, std::int64_t) { return fixed; }};
}

}  // namespace sluice::training
