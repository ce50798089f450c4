// These data sets hold labelled images. Opening one throws if a file is missing or in another format.
#pragma once

#include <sluice/io/image.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace sluice::io {

/// Holds an image with its class.
struct Sample {
  Image image{};
  std::int64_t label = 0;
};

/// A map-style data set of labelled images. Implement it to feed a `Loader` from any source. Its methods are
/// called from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// Returns the number of samples.
  [[nodiscard]] virtual std::size_t size() const = 0;
  /// Returns a sample, or throws if it is bad. The message need only give the cause: the loader adds
  /// `describe`.
  [[nodiscard]] virtual Sample get(std::size_t index) const = 0;
  /// Tells a user where to find a sample, as in "train.rec, record 17".
  [[nodiscard]] virtual std::string describe(std::size_t index) const;
  /// Returns whether `get` is slow and always returns the same sample for an index, so that a loader should
  /// cache the samples. See `LoaderOptions::cache_bytes`.
  [[nodiscard]] virtual bool is_cacheable() const { return false; }
};

/// Opens a RecordIO file of images, each with one integer label. The arguments are those of `RecordReader`.
/// InsightFace's files are recognised by their header record: only the images that it lists are samples, and
/// each takes its first label. The header has the key 0, and the images the keys from 1 to its first label
/// minus 1; the records after those describe people. With no index, the header must be the first record or
/// come straight after the images. A file with fewer images than its header names is refused.
std::shared_ptr<Dataset> open_record_dataset(const std::filesystem::path& path,
                                             const std::filesystem::path& index = {});

/// Opens a pair of IDX files of unsigned bytes, as MNIST uses, either plain or gzipped. Both are read into
/// memory.
std::shared_ptr<Dataset> open_idx_dataset(const std::filesystem::path& images,
                                          const std::filesystem::path& labels);

/// Returns the path of a file or folder among the data that comes with Sluice: "fashion-mnist", which holds
/// IDX files, or "kjv/genesis-to-judges.txt". It is found from the library's own place, whatever the current
/// folder. A build without the samples has no data, so opening the path then fails.
std::filesystem::path sample_data(const std::filesystem::path& name);

}  // namespace sluice::io
