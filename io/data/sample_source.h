#pragma once

#include <sluice/io/array_loader.h>

#include <bitset>
#include <map>
#include <mutex>

#include "io/data/draws.h"
#include "ops/core/array_data.h"

namespace sluice::detail {

inline constexpr std::size_t kMostFields = 64;

inline std::size_t bytes_of(const io::Field& field) {
  return static_cast<std::size_t>(field.shape.size()) * size_of(field.dtype);
}

/// Holds the state behind a `SampleWriter`.
struct SampleDestination {
  const SampleSource* source;
  Draws draws;
  std::size_t sample;
  std::span<const HostArray> batch;
  std::size_t row;
  std::bitset<kMostFields> written{};
};

/// Loads a data set's samples according to a loader's options. Any number of threads may load at once.
class SampleSource {
 public:
  /// Throws at the first option that is out of range.
  SampleSource(std::shared_ptr<const io::ArrayDataset> dataset, io::LoaderOptions options);

  [[nodiscard]] const io::LoaderOptions& options() const { return options_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Returns the fields, with the shape of the image fields filled in.
  [[nodiscard]] const std::vector<io::Field>& fields() const { return fields_; }

  /// Returns the sample indices in the order of an epoch.
  [[nodiscard]] std::vector<std::size_t> order(const Draws& draws) const;
  /// Writes a sample to a row of each of the batch's arrays. An error names the sample.
  void load(const Draws& draws, std::size_t sample, std::span<const HostArray> batch, std::size_t row);
  [[nodiscard]] std::vector<std::string> skipped() const;

 private:
  std::shared_ptr<const io::ArrayDataset> dataset_;
  io::LoaderOptions options_;
  std::size_t size_ = 0;
  std::vector<io::Field> fields_;

  mutable std::mutex mutex_;
  std::map<std::size_t, std::string> skipped_;  // guarded by `mutex_`
};

}  // namespace sluice::detail
