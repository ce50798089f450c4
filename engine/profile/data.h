// Defines the data that a profiler records. Times are in seconds since the profiler started.
#pragma once

#include <sluice/profile.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sluice::detail {

/// When activities overlap, the time counts towards the first in this order.
enum class Activity : std::uint8_t { computing, communicating, copying, loading };

/// This is the name of the nodes that finish when a batch has been loaded.
inline constexpr const char* kLoadingNode = "load batch";

/// Describes one timed interval on a thread or stream.
struct Slice {
  /// An asynchronous node occupies no thread, so it gets this track.
  static constexpr int kNoTrack = -1;

  /// The summary groups slices by `name`, and `detail` holds the full description.
  std::string name;
  std::string detail{};
  int track = kNoTrack;
  double begin = 0;
  double end = 0;
  /// Gives the user's source line, or line 0 if there is none.
  Where where{};
};

struct NodeRecord {
  /// Ids increase in push order.
  std::uint64_t id = 0;
  Activity activity = Activity::computing;
  double pushed = 0;
  Slice whole;
  /// Lists the operators inside the node, if it has several.
  std::vector<Slice> parts{};
  /// Lists the node's direct dependencies, some of which may not have been recorded.
  std::vector<std::uint64_t> after{};
};

struct MemorySample {
  std::string pool;
  double time;
  std::size_t bytes;
};

struct TimelineData {
  std::vector<std::string> tracks;
  /// The nodes are sorted by id.
  std::vector<NodeRecord> nodes;
  /// The spans record what threads did outside nodes.
  std::vector<Slice> spans;
  std::vector<MemorySample> memory;
  bool truncated = false;

  /// Returns the node with this id, or null if it was not recorded.
  [[nodiscard]] const NodeRecord* find(std::uint64_t id) const;
};

ProfileSummary summarize(const TimelineData& data);

}  // namespace sluice::detail
