// Builds a node's profile record. Only the thread that currently owns the node touches the record.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/gpu/stream.h"
#include "engine/profile/timeline.h"

namespace sluice::detail {

struct Node;

/// Maps a GPU's timestamps to a timeline's clock.
struct GpuClock {
  std::shared_ptr<Timeline> timeline;
  std::unique_ptr<Event> mark;
  double time = 0;
  /// Holds the time at which the last node of each stream ended.
  std::map<const Stream*, double> stream_ends{};
};

class NodeTrace {
 public:
  /// Finds the node's dependencies, so the scheduler's mutex must be held.
  NodeTrace(std::shared_ptr<Timeline> timeline, const Node& node);

  [[nodiscard]] const std::shared_ptr<Timeline>& timeline() const { return timeline_; }

  /// These calls bracket `Node::run`. On the host the stream is null, and `end` is not called.
  void begin(const Node& node, Stream* stream);
  void end(Stream* stream);
  /// These calls bracket one operator of the node, which may run on a branch of the node's stream.
  void begin_part(std::string_view name, const std::string& detail, Where where, Stream* stream);
  void end_part(Stream* stream);
  /// Marks the node as asynchronous: it continues after `run` returns.
  void leave_thread() { record_.whole.track = Slice::kNoTrack; }

  /// Adds the record to the timeline once the node's work has ended. `clock` is null on the host.
  void finish(GpuClock* clock);

 private:
  struct Marks {
    std::unique_ptr<Event> begin;
    std::unique_ptr<Event> end;
  };

  std::shared_ptr<Timeline> timeline_;
  NodeRecord record_;
  Stream* stream_ = nullptr;
  std::string stream_name_;
  /// Lists the branches that the node has used. They run side by side, so each has a track.
  std::vector<const Stream*> branches_;
  /// On a GPU, this holds the timing events of the whole node, then those of each operator.
  std::vector<Marks> marks_;
};

}  // namespace sluice::detail
