// Collects events while a profiler is recording. Otherwise each event costs one atomic load.
#pragma once

#include <sluice/profile.h>

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "engine/profile/data.h"

namespace sluice::detail {

/// Any thread may call any method. A stopped timeline ignores further events.
class Timeline {
 public:
  explicit Timeline(const ProfileOptions& settings) : options(settings) {}

  static bool is_recording() { return any_recording.load(std::memory_order_relaxed); }
  /// Returns the timeline that is recording, or null if there is none.
  static std::shared_ptr<Timeline> current();
  /// Returns false if another timeline is recording. The `shared_ptr` object itself must last until `stop`.
  static bool start(const std::shared_ptr<Timeline>& timeline);
  TimelineData stop();

  [[nodiscard]] double now() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }
  int track(const std::string& name);
  int track_of_this_thread();

  void add(NodeRecord node);
  void add(Slice span);
  void count_memory(const std::string& pool, std::size_t bytes);

  const ProfileOptions options;

 private:
  using Clock = std::chrono::steady_clock;

  bool has_room(std::size_t events);

  static std::atomic<bool> any_recording;
  const Clock::time_point started_ = Clock::now();
  std::mutex mutex_;
  TimelineData data_;
  std::map<std::thread::id, int> threads_;
  std::map<std::string_view, int> threads_named_;
  std::size_t events_ = 0;
  bool stopped_ = false;
};

/// Sets the name, before the number, of the calling thread's track. `kind` must outlast the thread.
void name_this_thread(const char* kind);

/// Records its own lifetime as a slice on its thread's track.
class Span {
 public:
  explicit Span(std::string_view name) {
    if (Timeline::is_recording()) begin(name);
  }
  ~Span() {
    if (timeline_ != nullptr) end();
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  void begin(std::string_view name);
  void end();

  std::shared_ptr<Timeline> timeline_;
  std::string name_;
  double begun_ = 0;
};

}  // namespace sluice::detail
