#pragma once

#include <sluice/io/dataset.h>

#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

namespace sluice::detail {

/// Caches the samples of a small data set as they are first decoded. It is thread-safe.
///
/// Caching a small part of a large data set would cost memory and save little. So the cache stays empty
/// unless all the samples would fit if they were as large as the first, and then it keeps those that do fit.
class SampleCache {
 public:
  SampleCache(std::size_t samples, std::size_t most_bytes) : samples_(samples), most_bytes_(most_bytes) {}
  ~SampleCache();
  SampleCache(const SampleCache&) = delete;
  SampleCache& operator=(const SampleCache&) = delete;

  /// Returns the cached sample, or null if there is none. A cached sample lives as long as the cache.
  [[nodiscard]] const io::Sample* find(std::size_t index) const;
  /// Caches a copy of the sample, if there is room.
  void offer(std::size_t index, const io::Sample& sample);

 private:
  std::size_t samples_;
  std::size_t most_bytes_;
  std::once_flag decided_;
  /// Becomes true once `kept_` has a slot for each sample.
  std::atomic<bool> is_open_ = false;
  std::vector<std::atomic<const io::Sample*>> kept_;
  /// Counts the bytes of all the samples that have been offered, whether or not they fitted.
  std::atomic<std::size_t> offered_bytes_ = 0;
};

}  // namespace sluice::detail
