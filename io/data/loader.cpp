// The loader of labelled images is an `ArrayLoader` whose samples have two fields.
#include <fmt/format.h>
#include <sluice/io/array_loader.h>
#include <sluice/io/dataset.h>

#include <utility>

#include "io/data/sample_cache.h"

namespace sluice::io {
namespace {

class LabelledImages final : public ArrayDataset {
 public:
  LabelledImages(std::shared_ptr<const Dataset> images, std::size_t cache_bytes)
      : images_(std::move(images)), cache_(size(), images_ && images_->is_cacheable() ? cache_bytes : 0) {}

  [[nodiscard]] std::size_t size() const override { return images_ ? images_->size() : 0; }
  [[nodiscard]] std::vector<Field> fields() const override {
    return {{.is_image = true}, {.dtype = DType::int64}};
  }
  [[nodiscard]] std::string describe(std::size_t index) const override { return images_->describe(index); }

  void get(std::size_t index, SampleWriter& sample) const override {
    if (const Sample* kept = cache_.find(index)) return write(*kept, sample);
    const Sample loaded = images_->get(index);
    write(loaded, sample);
    cache_.offer(index, loaded);
  }

 private:
  static void write(const Sample& loaded, SampleWriter& sample) {
    sample.set_image(0, loaded.image);
    sample.values<std::int64_t>(1)[0] = loaded.label;
  }

  std::shared_ptr<const Dataset> images_;
  mutable detail::SampleCache cache_;
};

}  // namespace

Loader::Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
    : arrays_(std::make_unique<ArrayLoader>(
          std::make_shared<LabelledImages>(std::move(dataset), options.cache_bytes), options)) {}
Loader::Loader(Loader&& other) noexcept = default;
Loader& Loader::operator=(Loader&& other) noexcept = default;
Loader::~Loader() = default;

std::int64_t Loader::batches_per_epoch() const { return arrays_->batches_per_epoch(); }

const LoaderOptions& Loader::options() const { return arrays_->options(); }

Loader::Epoch Loader::epoch(std::int64_t number, Where where) { return {this, number, where}; }

Batch Loader::batch(std::int64_t epoch, std::int64_t index, Where where) {
  ArrayBatch batch = arrays_->batch(epoch, index, where);
  return {.images = std::move(batch.arrays[0]), .labels = std::move(batch.arrays[1]), .filler = batch.filler};
}

std::vector<std::string> Loader::skipped() const { return arrays_->skipped(); }

std::string Dataset::describe(std::size_t index) const { return fmt::format("sample {}", index); }

}  // namespace sluice::io
