#include "io/data/sample_source.h"

#include <fmt/format.h>

#include <cmath>
#include <new>
#include <numeric>
#include <utility>

#include "io/image/codecs.h"
#include "ops/core/tensor_type.h"

namespace sluice::detail {

namespace {

/// If this many random substitutes in a row are bad too, the loader gives up on the data set.
constexpr int kMaxSubstitutes = 100;

template <typename Number>
void check_range(std::string_view name, Number value, std::type_identity_t<Number> low,
                 std::type_identity_t<Number> high) {
  if (value >= low && value <= high) return;
  throw Error(fmt::format("Loader: {} must be from {} to {}, but is {}", name, low, high, value));
}

void check_interval(std::string_view name, io::Interval interval, double low, double high) {
  check_range(fmt::format("{}.min", name), interval.min, low, high);
  check_range(fmt::format("{}.max", name), interval.max, interval.min, high);
}

void check_augmentation(const io::Augmentation& augment) {
  check_range("warp.max_rotation", augment.warp.max_rotation, 0, 180);
  check_range("warp.max_shear", augment.warp.max_shear, 0, 10);
  check_interval("warp.scale", augment.warp.scale, 0.01, 100);
  check_interval("warp.aspect", augment.warp.aspect, 0.01, 100);
  check_range("pad", augment.pad, 0, 1 << 16);
  check_range("fill", augment.fill, 0, 255);
  if (augment.crop_size && augment.resized_crop)
    throw Error("Loader: set crop_size or resized_crop, but not both");
  if (augment.crop_size) check_interval("crop_size", *augment.crop_size, 1, 1 << 16);
  if (augment.resized_crop) {
    check_interval("resized_crop.area", augment.resized_crop->area, 0, 1);
    check_interval("resized_crop.aspect", augment.resized_crop->aspect, 0.01, 100);
  }
  check_range("jitter.brightness", augment.jitter.brightness, 0, 1);
  check_range("jitter.contrast", augment.jitter.contrast, 0, 1);
  check_range("jitter.saturation", augment.jitter.saturation, 0, 1);
  check_range("max_hue", augment.max_hue, 0, 180);
  check_range("max_saturation", augment.max_saturation, 0, 255);
  check_range("max_lightness", augment.max_lightness, 0, 255);
  check_range("pca_noise", augment.pca_noise, 0, 10);
}

void check_per_channel(const char* name, const std::vector<float>& values, std::int64_t channels,
                       bool positive) {
  if (values.size() != 1 && std::ssize(values) != channels) {
    throw Error(
        fmt::format("Loader: {} has {} values, but needs one, or one for each of the image's {} channels",
                    name, values.size(), channels));
  }
  for (const float value : values) {
    if (std::isfinite(value) && (value > 0 || !positive)) continue;
    throw Error(
        fmt::format("Loader: {} must be finite{}, but is {}", name, positive ? " and above 0" : "", value));
  }
}

void check_image_options(const io::LoaderOptions& options) {
  const Shape& shape = options.image_shape;
  if (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3) || shape[1] < 1 || shape[2] < 1) {
    throw Error(
        fmt::format("Loader: image_shape must be (channels, height, width) with 1 or 3 channels, but is {}",
                    to_string(shape)));
  }
  check_image_size(shape[1], shape[2]);
  check_range("shorter_side", options.shorter_side, 0, 1 << 16);
  check_augmentation(options.augment);
  check_per_channel("mean", options.mean, shape[0], false);
  check_per_channel("stddev", options.stddev, shape[0], true);
}

std::vector<io::Field> checked_fields(std::vector<io::Field> fields, const io::LoaderOptions& options) {
  check_range("the number of fields", fields.size(), 1, kMostFields);
  for (io::Field& field : fields) {
    if (field.is_image) {
      check_image_options(options);
      field = {.shape = options.image_shape, .is_image = true};
    }
    check_range("a field's rank", field.shape.rank(), 0, Shape::kMaxRank - 1);
    check_shape(field.shape);
  }
  return fields;
}

void check_options(const io::LoaderOptions& options, std::size_t samples) {
  check_range("batch_size", options.batch_size, 1, 1 << 24);
  check_range("shards", options.shards, 1, 1 << 24);
  check_range("shard", options.shard, 0, options.shards - 1);
  check_range("threads", options.threads, 1, 1024);
  if (samples == 0) throw Error("Loader: the data set is empty");
  const std::int64_t step = std::int64_t{options.batch_size} * options.shards;
  if (options.last_batch == io::LastBatch::drop && std::cmp_less(samples, step)) {
    throw Error(fmt::format("Loader: the data set's {} samples do not fill one batch of {}", samples, step));
  }
}

}  // namespace

SampleSource::SampleSource(std::shared_ptr<const io::ArrayDataset> dataset, io::LoaderOptions options)
    : dataset_(std::move(dataset)), options_(std::move(options)), size_(dataset_ ? dataset_->size() : 0) {
  if (dataset_) fields_ = checked_fields(dataset_->fields(), options_);
  check_options(options_, size_);
}

std::vector<std::size_t> SampleSource::order(const Draws& draws) const {
  std::vector<std::size_t> samples(size_);
  std::iota(samples.begin(), samples.end(), 0);
  if (options_.shuffle) {  // not `std::shuffle`, whose result depends on the standard library
    for (std::size_t i = 1; i < size_; ++i)
      std::swap(samples[i], samples[draws.below(i + 1, Draws::Purpose::order, i)]);
  }
  return samples;
}

void SampleSource::load(const Draws& draws, std::size_t sample, std::span<const HostArray> batch,
                        std::size_t row) {
  std::size_t index = sample;
  for (int attempt = 0;; ++attempt) {
    try {
      SampleDestination place{.source = this, .draws = draws, .sample = sample, .batch = batch, .row = row};
      io::SampleWriter writer(place);
      dataset_->get(index, writer);
      for (std::size_t field = 0; field < fields_.size(); ++field) {
        if (!place.written[field]) throw Error(fmt::format("the data set did not write field {}", field));
      }
      return;
    } catch (const std::bad_alloc&) {
      throw;  // running out of memory does not make the sample bad
    } catch (const std::exception& error) {
      const std::string message = fmt::format("{}: {}", dataset_->describe(index), error.what());
      if (!options_.skip_bad_samples) throw Error(message);
      if (attempt == kMaxSubstitutes) {
        throw Error(fmt::format("{}; the {} samples tried before it were bad too", message, attempt));
      }
      const std::scoped_lock lock(mutex_);
      skipped_.emplace(index, message);
    }
    index = draws.below(size_, Draws::Purpose::substitute,
                        (sample * kMaxSubstitutes) + static_cast<std::size_t>(attempt));
  }
}

std::vector<std::string> SampleSource::skipped() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> messages;
  messages.reserve(skipped_.size());
  for (const auto& [index, message] : skipped_) messages.push_back(message);
  return messages;
}

}  // namespace sluice::detail
