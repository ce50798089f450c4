#include "graph/replay.h"

#include <algorithm>

namespace sluice::detail {

void Replay::run(Stream& stream, const std::vector<void*>& addresses, const std::function<void()>& work) {
  // An arena returns to its pool between runs, and usually comes back as one of a few blocks.
  constexpr std::size_t kMostEntries = 8;
  if (gave_up_) return work();
  const auto found = std::ranges::find(entries_, addresses, &Entry::addresses);
  if (found == entries_.end()) {
    entries_.push_front({.addresses = addresses, .capture = nullptr});
    if (entries_.size() > kMostEntries) entries_.pop_back();
    return work();
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (found->capture == nullptr) found->capture = stream.capture(work);
  gave_up_ = found->capture == nullptr;
  gave_up_ ? work() : stream.replay(*found->capture);
}

}  // namespace sluice::detail
