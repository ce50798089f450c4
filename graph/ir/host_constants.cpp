#include <sluice/ops/movement.h>

#include <algorithm>
#include <string_view>

#include "graph/ir/trace.h"
#include "ops/core/recorder.h"

namespace sluice::detail {
namespace {

std::string_view bytes_of(const Array& host) {
  const ArrayData& data = data_of(host);
  return {static_cast<const char*>(data.storage->block.data()), data.type.bytes()};
}

}  // namespace

Array HostConstants::place(const Array& host, Device device, Where where) {
  constexpr std::size_t kMostEntries = 256;
  constexpr std::size_t kMostBytes = std::size_t{16} << 20U;
  const RecordingScope at_once(nullptr);
  const std::string_view bytes = bytes_of(host);
  if (bytes.size() > kMostBytes / 2) return to_device(host, device, where);

  const std::size_t hash = std::hash<std::string_view>()(bytes);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.hash == hash && entry.placed.device() == device &&
           data_of(entry.host).type == data_of(host).type && bytes_of(entry.host) == bytes;
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->placed;
  }
  entries_.push_front({.hash = hash, .host = host, .placed = to_device(host, device, where)});
  for (bytes_ += bytes.size(); entries_.size() > kMostEntries || bytes_ > kMostBytes; entries_.pop_back())
    bytes_ -= bytes_of(entries_.back().host).size();
  return entries_.front().placed;
}

}  // namespace sluice::detail
