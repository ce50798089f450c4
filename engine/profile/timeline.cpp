#include "engine/profile/timeline.h"

#include <fmt/format.h>
#include <sluice/engine.h>

#include <algorithm>
#include <utility>

namespace sluice {
namespace detail {
namespace {

constinit std::mutex current_mutex;
/// The profiler owns the timeline, and clears this pointer before releasing it.
constinit const std::shared_ptr<Timeline>* current_timeline = nullptr;

thread_local const char* thread_kind = "program thread";

}  // namespace

constinit std::atomic<bool> Timeline::any_recording{false};

const NodeRecord* TimelineData::find(std::uint64_t id) const {
  const auto found = std::ranges::lower_bound(nodes, id, {}, &NodeRecord::id);
  return found != nodes.end() && found->id == id ? &*found : nullptr;
}

std::shared_ptr<Timeline> Timeline::current() {
  const std::scoped_lock lock(current_mutex);
  return current_timeline == nullptr ? nullptr : *current_timeline;
}

bool Timeline::start(const std::shared_ptr<Timeline>& timeline) {
  const std::scoped_lock lock(current_mutex);
  if (current_timeline != nullptr) return false;
  current_timeline = &timeline;
  any_recording = true;
  return true;
}

TimelineData Timeline::stop() {
  const std::scoped_lock lock(current_mutex, mutex_);
  current_timeline = nullptr;
  any_recording = false;
  stopped_ = true;
  std::ranges::sort(data_.nodes, {}, &NodeRecord::id);
  return std::exchange(data_, {});
}

int Timeline::track(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto index = std::ranges::find(data_.tracks, name) - data_.tracks.begin();
  if (index == std::ssize(data_.tracks)) data_.tracks.push_back(name);
  return static_cast<int>(index);
}

int Timeline::track_of_this_thread() {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = threads_.try_emplace(std::this_thread::get_id(), data_.tracks.size());
  if (is_new) data_.tracks.push_back(fmt::format("{} {}", thread_kind, threads_named_[thread_kind]++));
  return entry->second;
}

bool Timeline::has_room(std::size_t events) {
  constexpr std::size_t kMostEvents = 2'000'000;
  events_ += events;
  data_.truncated = events_ > kMostEvents;
  return !stopped_ && !data_.truncated;
}

void Timeline::add(NodeRecord node) {
  const std::scoped_lock lock(mutex_);
  if (has_room(1 + node.parts.size())) data_.nodes.push_back(std::move(node));
}

void Timeline::add(Slice span) {
  const std::scoped_lock lock(mutex_);
  if (has_room(1)) data_.spans.push_back(std::move(span));
}

void Timeline::count_memory(const std::string& pool, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (has_room(1)) data_.memory.push_back({.pool = pool, .time = now(), .bytes = bytes});
}

void name_this_thread(const char* kind) { thread_kind = kind; }

void Span::begin(std::string_view name) {
  timeline_ = Timeline::current();
  name_ = name;
  if (timeline_ != nullptr) begun_ = timeline_->now();
}

void Span::end() {
  timeline_->add(Slice{.name = std::move(name_),
                       .track = timeline_->track_of_this_thread(),
                       .begin = begun_,
                       .end = timeline_->now()});
}

}  // namespace detail

Profile::Profile(std::shared_ptr<const detail::TimelineData> data) : data_(std::move(data)) {}

Profiler::Profiler(const ProfileOptions& options, Where where)
    : timeline_(std::make_shared<detail::Timeline>(options)) {
  if (!detail::Timeline::start(timeline_)) throw Error("Profiler: another is recording", where);
}

Profiler::~Profiler() {
  if (timeline_ != nullptr) timeline_->stop();
}

Profile Profiler::stop(Where where) {
  if (timeline_ == nullptr) throw Error("Profiler: it has stopped already", where);
  wait_all(where);
  detail::TimelineData data = timeline_->stop();
  timeline_ = nullptr;
  return Profile(std::make_shared<const detail::TimelineData>(std::move(data)));
}

ProfileRange::ProfileRange(const std::string& name)
    : span_(detail::Timeline::is_recording() ? std::make_unique<detail::Span>(name) : nullptr) {}

ProfileRange::~ProfileRange() = default;

}  // namespace sluice
