#pragma once

#include <sluice/io/loader.h>

#include <map>
#include <mutex>

#include "io/draws.h"

namespace sluice::detail {

/// A data set seen through a loader's options. Any number of threads may load at once.
class SampleSource {
 public:
  /// Throws at the first option that is out of range.
  SampleSource(std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions options);

  [[nodiscard]] const io::LoaderOptions& options() const { return options_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// The samples in the order of an epoch.
  [[nodiscard]] std::vector<std::size_t> order(const Draws& draws) const;
  /// Writes the augmented image to `image`, and returns the label. An error names the sample.
  std::int64_t load(const Draws& draws, std::size_t sample, float* image);
  [[nodiscard]] std::vector<std::string> skipped() const;

 private:
  std::shared_ptr<const io::Dataset> dataset_;
  io::LoaderOptions options_;
  std::size_t size_ = 0;

  mutable std::mutex mutex_;
  std::map<std::size_t, std::string> skipped_;  // guarded by `mutex_`
};

}  // namespace sluice::detail
