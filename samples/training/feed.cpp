#include "training/feed.h"

#include <fmt/format.h>
#include <sluice/ops.h>

#include <utility>

namespace sluice::training {
namespace {

/// One of `parts` equal stretches of a data set, whose labels must be among the classes.
class Stretch final : public io::Dataset {
 public:
  Stretch(std::shared_ptr<const io::Dataset> whole, int classes, int part, int parts)
      : whole_(std::move(whole)),
        classes_(classes),
        begin_(whole_->size() * part / parts),
        end_(whole_->size() * (part + 1) / parts) {}

  [[nodiscard]] std::size_t size() const override { return end_ - begin_; }
  [[nodiscard]] std::string describe(std::size_t index) const override {
    return whole_->describe(begin_ + index);
  }

  [[nodiscard]] io::Sample get(std::size_t index) const override {
    io::Sample sample = whole_->get(begin_ + index);
    if (sample.label >= 0 && sample.label < classes_) return sample;
    throw Error(fmt::format("its label is {}, but --num-classes {} allows 0 to {}", sample.label, classes_,
                            classes_ - 1));
  }

 private:
  std::shared_ptr<const io::Dataset> whole_;
  int classes_;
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
  return load(std::make_shared<Stretch>(std::move(dataset), options.num_classes, 0, 1), std::move(images),
              options, world);
}

Feed validation_feed(const std::shared_ptr<const io::Dataset>& dataset, io::LoaderOptions images,
                     const Options& options, const parallel::Communicator& world) {
  images.augment = {};
  images.last_batch = io::LastBatch::smaller;
  auto own = std::make_shared<Stretch>(dataset, options.num_classes, world.rank(), world.size());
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
