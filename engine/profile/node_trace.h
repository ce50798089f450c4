// A node's record in the making. Only the thread that has the node touches it.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/profile/timeline.h"
#include "engine/stream.h"

namespace sluice::detail {

struct Node;

/// Ties a GPU's time to a timeline's.
struct GpuClock {
  std::shared_ptr<Timeline> timeline;
  std::unique_ptr<Event> mark;
  double time = 0;
};

class NodeTrace {
 public:
  /// Finds the node's dependencies, so the scheduler's mutex must be held.
  NodeTrace(std::shared_ptr<Timeline> timeline, const Node& node);

  [[nodiscard]] const std::shared_ptr<Timeline>& timeline() const { return timeline_; }

  /// Around `Node::run`. On the host the stream is null, and there is no `end`.
  void begin(const Node& node, Stream* stream);
  void end(Stream* stream);
  /// Around one of the operators inside it, which may be on the branch of the node's stream.
  void begin_part(std::string_view name, const std::string& detail, Where where, Stream* stream);
  void end_part(Stream* stream);
  /// For a node that goes on after `run`.
  void leave_thread() { record_.whole.track = Slice::kNoTrack; }

  /// Hands the record over, when the node's work has ended. `clock` is null on the host.
  void finish(const GpuClock* clock);

 private:
  struct Marks {
    std::unique_ptr<Event> begin;
    std::unique_ptr<Event> end;
  };

  std::shared_ptr<Timeline> timeline_;
  NodeRecord record_;
  Stream* stream_ = nullptr;
  std::string stream_name_;
  /// On a GPU: the whole node's, then those of each part.
  std::vector<Marks> marks_;
};

}  // namespace sluice::detail
