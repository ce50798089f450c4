#include "io/serving/image_batches.h"

#include <mutex>

#include "io/file.h"
#include "io/image/codecs.h"
#include "io/serving/preprocessing.h"

namespace sluice::detail {
namespace {

io::LoaderOptions without_scaling(io::LoaderOptions options) {
  options.shorter_side = 0;
  options.device = cpu();
  return options;
}

}  // namespace

/// A sample's label is its index. Images are scaled here, so that nothing can fail in the loader.
class ImageBatches::Files final : public io::Dataset {
 public:
  Files(std::vector<std::filesystem::path> paths, io::LoaderOptions options, bool fit)
      : paths_(std::move(paths)), faults_(paths_.size()), options_(std::move(options)), fit_(fit) {}

  [[nodiscard]] std::size_t size() const override { return paths_.size(); }

  [[nodiscard]] io::Sample get(std::size_t index) const override {
    io::Sample sample{.label = static_cast<std::int64_t>(index)};
    try {
      io::Image image = io::load_image(paths_[index]);
      sample.image = with_error_context(paths_[index].string(),
                                        [&] { return scaled_for_crop(std::move(image), options_, fit_); });
    } catch (const Error& error) {
      sample.image = blank_image(options_.image_shape[1], options_.image_shape[2], 1);
      const std::scoped_lock lock(mutex_);
      faults_[index] = error.what();
    }
    return sample;
  }

  [[nodiscard]] Row row(std::size_t index) const {
    const std::scoped_lock lock(mutex_);
    return {.path = paths_[index], .fault = faults_[index]};
  }

 private:
  std::vector<std::filesystem::path> paths_;
  mutable std::mutex mutex_;
  mutable std::vector<std::string> faults_;
  io::LoaderOptions options_;
  bool fit_;
};

ImageBatches::ImageBatches(std::vector<std::filesystem::path> files, const io::LoaderOptions& options,
                           bool fit)
    : files_(std::make_shared<Files>(std::move(files), options, fit)),
      loader_(files_, without_scaling(options)) {}

Array ImageBatches::batch(std::int64_t index, std::vector<Row>& rows) {
  const io::Batch batch = loader_.batch(0, index);
  rows.clear();
  for (const std::int64_t file : batch.labels.to_vector<std::int64_t>()) rows.push_back(files_->row(file));
  return batch.images;
}

}  // namespace sluice::detail
