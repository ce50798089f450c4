// What a profiler has recorded. Times are seconds since it started.
#pragma once

#include <sluice/profile.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sluice::detail {

/// In the order in which they claim a moment that they share.
enum class Activity : std::uint8_t { computing, communicating, copying, loading };

/// The name of the nodes that end when a batch has been loaded.
inline constexpr const char* kLoadingNode = "load batch";

/// Something that took time on one thread or stream.
struct Slice {
  /// The track of an asynchronous node, which holds no thread.
  static constexpr int kNoTrack = -1;

  /// What it is summed under, and the rest that is known of it.
  std::string name;
  std::string detail{};
  int track = kNoTrack;
  double begin = 0;
  double end = 0;
  /// The user's line; line 0 if there is none.
  Where where{};
};

struct NodeRecord {
  /// Rises in push order.
  std::uint64_t id = 0;
  Activity activity = Activity::computing;
  double pushed = 0;
  Slice whole;
  /// The operators inside it, if it has several.
  std::vector<Slice> parts{};
  /// The nodes that it depends on directly. Some may not have been recorded.
  std::vector<std::uint64_t> after{};
};

struct MemorySample {
  std::string pool;
  double time;
  std::size_t bytes;
};

struct TimelineData {
  std::vector<std::string> tracks;
  /// By rising id.
  std::vector<NodeRecord> nodes;
  /// What threads did outside nodes.
  std::vector<Slice> spans;
  std::vector<MemorySample> memory;
  bool truncated = false;

  /// Null if it was not recorded.
  [[nodiscard]] const NodeRecord* find(std::uint64_t id) const;
};

ProfileSummary summarize(const TimelineData& data);

}  // namespace sluice::detail
