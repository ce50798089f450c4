#include "io/data/sample_cache.h"

#include <memory>

namespace sluice::detail {

SampleCache::~SampleCache() {
  for (const auto& sample : kept_) delete sample.load();
}

const io::Sample* SampleCache::find(std::size_t index) const {
  return is_open_ ? kept_[index].load() : nullptr;
}

void SampleCache::offer(std::size_t index, const io::Sample& sample) {
  // The overhead covers the sample's slot in `kept_`, and the headers of its two allocations.
  constexpr std::size_t kOverhead = sizeof(io::Sample) + 48;
  const std::size_t bytes = sample.image.pixels.size() + kOverhead;
  std::call_once(decided_, [&] {
    if (bytes > most_bytes_ / samples_) return;
    kept_ = std::vector<std::atomic<const io::Sample*>>(samples_);
    is_open_ = true;
  });
  if (!is_open_) return;
  const std::size_t offered = offered_bytes_ += bytes;
  if (offered > most_bytes_) return;
  auto copy = std::make_unique<const io::Sample>(sample);
  const io::Sample* none = nullptr;
  if (kept_[index].compare_exchange_strong(none, copy.get())) {
    static_cast<void>(copy.release());  // NOLINT(bugprone-unused-return-value): `kept_` owns it
  } else {
    offered_bytes_ -= bytes;  // another thread was loading the same sample
  }
}

}  // namespace sluice::detail
