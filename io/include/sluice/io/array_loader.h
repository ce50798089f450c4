// `ArrayLoader` batches any data, such as rows of features, sequences or pairs of images. See docs/data.md.
//
//   io::ArrayLoader loader(io::make_array_dataset({features, labels}), {.batch_size = 32, .shuffle = true});
//   for (const io::ArrayBatch& batch : loader.epoch(0)) step(batch.arrays[0], batch.arrays[1]);
#pragma once

#include <sluice/io/loader.h>

#include <span>

namespace sluice::detail {
class SampleSource;
class Batcher;
struct SampleDestination;
}  // namespace sluice::detail

namespace sluice::io {

/// Describes one of the arrays in every sample. A batch has the same arrays with a leading batch axis.
struct Field {
  Shape shape{};
  DType dtype = DType::float32;
  /// An image is float32, and takes its shape from `LoaderOptions::image_shape`.
  bool is_image = false;
};

/// Writes one sample into its batch. It is valid until `ArrayDataset::get` returns. Fields count from 0, and
/// a call that does not suit the field throws.
class SampleWriter {
 public:
  /// Returns the field's row-major values, which start as zeros. `T` must match the field's dtype.
  template <Element T>
  [[nodiscard]] std::span<T> values(std::size_t field) {
    const std::span<std::byte> memory = open(field, dtype_of<T>);
    return {reinterpret_cast<T*>(memory.data()), memory.size() / sizeof(T)};
  }
  /// Returns the field's memory as raw bytes, whatever its dtype.
  [[nodiscard]] std::span<std::byte> bytes(std::size_t field);
  /// Writes the image after scaling, augmenting, cropping and normalising it as the loader's options say.
  /// Each field gets its own random choices.
  void set_image(std::size_t field, const Image& image);

  /// Returns a seed for the data set's own random choices. It is a function of the loader's seed, the epoch
  /// and the sample's index.
  [[nodiscard]] std::uint64_t seed() const;

 private:
  friend class detail::SampleSource;
  explicit SampleWriter(detail::SampleDestination& place) : place_(&place) {}
  std::span<std::byte> open(std::size_t field, DType dtype);

  detail::SampleDestination* place_;
};

/// A map-style data set with up to 64 arrays per sample. Its methods are called from several threads at once.
class ArrayDataset {
 public:
  virtual ~ArrayDataset() = default;

  /// Returns the number of samples.
  [[nodiscard]] virtual std::size_t size() const = 0;
  /// Describes the arrays that every sample has.
  [[nodiscard]] virtual std::vector<Field> fields() const = 0;
  /// Writes every field. Throws for a bad sample, giving only the cause, since the loader adds `describe`.
  virtual void get(std::size_t index, SampleWriter& sample) const = 0;
  /// Tells a user where to find a sample.
  [[nodiscard]] virtual std::string describe(std::size_t index) const;
};

/// Returns a data set whose sample i is row i of each array. Waits for the values and copies them. Throws
/// unless the arrays have the same number of rows.
std::shared_ptr<ArrayDataset> make_array_dataset(const std::vector<Array>& arrays);

/// Holds one batch of an `ArrayLoader`. The arrays are filled in the background, like those of a `Batch`.
struct ArrayBatch {
  /// There is one array for each field.
  std::vector<Array> arrays{};
  /// See `Batch::filler`.
  int filler = 0;
};

/// Loads batches from an `ArrayDataset`. It has the same members and rules as `Loader`, and the same options
/// give the same sample order. The image options apply only to the fields that are images.
class ArrayLoader {
 public:
  /// This is the range that `epoch` returns.
  using Epoch = detail::EpochOf<ArrayLoader>;

  ArrayLoader(std::shared_ptr<const ArrayDataset> dataset, const LoaderOptions& options);
  ArrayLoader(ArrayLoader&& other) noexcept;
  ArrayLoader& operator=(ArrayLoader&& other) noexcept;
  ~ArrayLoader();

  /// These work as they do in `Loader`.
  [[nodiscard]] std::int64_t batches_per_epoch() const;
  [[nodiscard]] const LoaderOptions& options() const;
  [[nodiscard]] Epoch epoch(std::int64_t number, Where where = Where::current());
  [[nodiscard]] ArrayBatch batch(std::int64_t epoch, std::int64_t index, Where where = Where::current());
  [[nodiscard]] std::vector<std::string> skipped() const;

 private:
  std::unique_ptr<detail::Batcher> batcher_;
};

}  // namespace sluice::io
