// Turns a data set into batches, on background threads:
//
//   io::Loader loader(io::open_record_dataset("train.rec"),
//                     {.batch_size = 128, .image_shape = {3, 28, 28}, .shuffle = true});
//   for (const io::Batch& batch : loader.epoch(0)) step(batch.images, batch.labels);
#pragma once

#include <sluice/array.h>
#include <sluice/io/augmentation.h>
#include <sluice/io/dataset.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

namespace sluice::detail {

/// Iterates over the batches of one epoch. The range is its own iterator.
template <typename Owner>
class EpochOf {
 public:
  [[nodiscard]] EpochOf begin() const { return *this; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

  auto operator*() const { return loader_->batch(number_, index_, where_); }
  EpochOf& operator++() {
    ++index_;
    return *this;
  }
  bool operator==(std::default_sentinel_t /*end*/) const { return index_ == loader_->batches_per_epoch(); }

 private:
  friend Owner;
  EpochOf(Owner* loader, std::int64_t number, Where where)
      : loader_(loader), number_(number), where_(where) {}

  Owner* loader_;
  std::int64_t number_;
  std::int64_t index_ = 0;
  Where where_;
};

}  // namespace sluice::detail

namespace sluice::io {

/// Selects what happens when an epoch's samples do not fill its last batch.
enum class LastBatch : std::uint8_t {
  smaller,
  /// Pads the batch with the epoch's first samples; see `Batch::filler`.
  wrap,
  drop,
};

struct LoaderOptions {
  int batch_size = 128;
  /// The shape is (channels, height, width), with 1 or 3 channels. Images are converted to grey or RGB.
  Shape image_shape{};
  /// Takes the samples in a new order in each epoch.
  bool shuffle = false;
  /// The seed, the epoch and a sample's index together determine every random choice.
  std::uint64_t seed = 0;
  LastBatch last_batch = LastBatch::smaller;
  /// For data parallelism: loaders that differ only in `shard`, from 0 to `shards` − 1, split each batch of
  /// `shards` × `batch_size` samples. All shards get equally many batches, of the same sizes.
  int shard = 0;
  int shards = 1;
  /// If not 0, each image is first scaled so that its shorter side has this many pixels.
  int shorter_side = 0;
  Augmentation augment{};
  /// A pixel (0 to 255) becomes (pixel - mean) / stddev. Give one value, or one for each channel.
  std::vector<float> mean{0.0F};
  std::vector<float> stddev{1.0F};
  /// Replaces a bad sample with a random good one, instead of failing the batch.
  bool skip_bad_samples = false;
  /// Batches for a GPU are loaded into pinned memory and copied.
  Device device = default_device();
  /// This many threads read and decode the samples. Their number never changes the results. They are the
  /// loader's own, apart from the engine's.
  int threads = 4;
  /// Limits the memory of the batches that are prefetched, or returned but still needed by queued work. Two
  /// batches are always allowed. At most 64 are prefetched. A batch counts from the start of its loading
  /// until the engine has run everything that was pushed before the next batch was asked for, and not while
  /// the program merely keeps it.
  std::size_t prefetch_bytes = std::size_t{32} << 20U;
  /// A `Loader` caches the decoded images of a cacheable data set, such as RecordIO or an image folder, if
  /// they fit in this many bytes. Caching never changes the results. CIFAR-10's training images take 151 MiB.
  /// The first image decides whether the data set fits, and if later ones are larger, the cache stops growing
  /// at its bound. A cached file that changes is not read again. 0 turns the cache off.
  std::size_t cache_bytes = std::size_t{256} << 20U;
};

/// Holds one batch of a `Loader`. Like an operator's results, the arrays are filled in the background, and a
/// failure to load them is thrown by a wait for anything that depends on them.
struct Batch {
  /// The images are float32, with shape (samples, channels, height, width).
  Array images{};
  /// The labels are int64, with shape (samples).
  Array labels{};
  /// This many samples at the end of the batch are only padding, added by `LastBatch::wrap` or to make the
  /// shards equal.
  int filler = 0;
};

class ArrayLoader;

/// Loads shuffled and augmented batches of images from a `Dataset`, in the background. Use a loader from one
/// thread at a time. Its batches stay valid after it is destroyed.
class Loader {
 public:
  /// This is the range that `epoch` returns.
  using Epoch = detail::EpochOf<Loader>;

  /// Throws if the data set is empty, or an option is out of range.
  Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options);
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  ~Loader();

  /// Returns the number of batches that this loader gives in an epoch.
  [[nodiscard]] std::int64_t batches_per_epoch() const;
  /// Returns the options that the loader was made with.
  [[nodiscard]] const LoaderOptions& options() const;

  /// Returns the batches of an epoch, for a range-based `for`. The loop may be left at any point. The loader
  /// must outlive the range, and not be moved meanwhile.
  [[nodiscard]] Epoch epoch(std::int64_t number, Where where = Where::current());

  /// Returns any batch of any epoch, both counted from 0. The batches that follow it are prefetched, into the
  /// next epoch. The call blocks only while earlier batches hold all of `prefetch_bytes`. Throws if there is
  /// no such batch, or if called inside a compiled function.
  [[nodiscard]] Batch batch(std::int64_t epoch, std::int64_t index, Where where = Where::current());

  /// Returns a line with the location and the error of each bad sample that has been skipped so far.
  [[nodiscard]] std::vector<std::string> skipped() const;

 private:
  std::unique_ptr<ArrayLoader> arrays_;
};

}  // namespace sluice::io
