// Declares the profiler, which shows where the time goes. See docs/tuning.md.
#pragma once

#include <sluice/error.h>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace sluice {

namespace detail {
class Span;
class Timeline;
struct TimelineData;
}  // namespace detail

/// Says where the time of a profile went. Times are in seconds.
struct ProfileSummary {
  /// Holds the number of runs of one kind of work, and their total time.
  struct Entry {
    std::string name;
    std::int64_t count = 0;
    double time = 0;
  };
  /// Holds a memory pool's name and its peak use.
  struct Pool {
    std::string name;
    std::size_t bytes = 0;
  };

  /// This spans from the first node's start to the last node's end. The next five fields add up to it.
  double elapsed = 0;
  /// Counts the time during which any computation was running.
  double computing = 0;
  /// These split the time without computation. Each moment counts towards the first field that applies.
  double exposed_communication = 0;
  double exposed_copies = 0;
  double waiting_for_loader = 0;
  double idle = 0;
  /// Counts all communication time, whether or not it overlaps computation.
  double communication = 0;

  /// Lists the operators, longest first. Concurrent operators each count their own time.
  std::vector<Entry> operators;
  /// Lists the chain of work that the last node had to wait for, including its gaps. The entries are summed
  /// by name and sorted longest first.
  std::vector<Entry> critical_path;
  /// Lists the most memory that each pool had in use.
  std::vector<Pool> peak_memory;
  /// This is set if the profile filled up, at two million events, and covers only the time until then.
  bool truncated = false;
};

/// Prints the summary on several lines, ending with the main bottleneck.
std::ostream& operator<<(std::ostream& out, const ProfileSummary& summary);

/// Holds what a `Profiler` has recorded. Copies share the data, and any thread may use a copy.
class Profile {
 public:
  /// Adds the events up by operator and by kind of work.
  [[nodiscard]] ProfileSummary summary() const;
  /// Writes the profile in Chrome's trace format, which Perfetto opens. The trace has a track for each thread
  /// and stream, an arrow for each dependency between nodes, each operator's shapes and source line, and the
  /// memory in use. A compiled step is only a few nodes.
  void write_trace(std::ostream& out) const;

 private:
  friend class Profiler;
  explicit Profile(std::shared_ptr<const detail::TimelineData> data);
  std::shared_ptr<const detail::TimelineData> data_;
};

struct ProfileOptions {
  /// Times each GPU operator. That rules out CUDA graph replay, which slows a step of many small kernels.
  /// When this is off, only whole nodes are timed on a GPU.
  bool gpu_operators = true;
};

/// Records the nodes that any thread pushes to any engine, from now until `stop`. Throws if another profiler
/// is recording. Only one thread may use a profiler at a time.
class Profiler {
 public:
  explicit Profiler(const ProfileOptions& options = {}, Where where = Where::current());
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Stops recording after calling `wait_all`, which waits only for the default engine. Nodes that are still
  /// unfinished are left out, as is a `ProfileRange` that is still open. Throws whatever that wait throws,
  /// and also throws if the profiler has stopped already.
  Profile stop(Where where = Where::current());

 private:
  std::shared_ptr<detail::Timeline> timeline_;
};

/// Records its own lifetime as a named range on its thread's track, if a `Profiler` is recording.
class ProfileRange {
 public:
  [[nodiscard]] explicit ProfileRange(const std::string& name);
  ~ProfileRange();
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;

 private:
  std::unique_ptr<detail::Span> span_;
};

}  // namespace sluice
