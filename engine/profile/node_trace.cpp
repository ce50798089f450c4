#include "engine/profile/node_trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/scheduler/node.h"

namespace sluice::detail {
namespace {

Activity activity_of(const Node& node, const std::string& name) {
  if (node.channel != nullptr) return Activity::communicating;
  if (node.role == StreamRole::copy_in || node.role == StreamRole::copy_out) return Activity::copying;
  return name == kLoadingNode ? Activity::loading : Activity::computing;
}

}  // namespace

NodeTrace::NodeTrace(std::shared_ptr<Timeline> timeline, const Node& node) : timeline_(std::move(timeline)) {
  static constinit std::atomic<std::uint64_t> last_id{0};
  record_.id = ++last_id;
  record_.pushed = timeline_->now();
  std::vector<std::uint64_t>& after = record_.after;
  for (const Use& use : node.uses) {
    std::unique_ptr<VariableHistory>& history = use.variable->history;
    if (history == nullptr) history = std::make_unique<VariableHistory>();
    after.push_back(history->writer);
    if (use.access == Access::read) {
      history->readers.push_back(record_.id);
    } else {
      after.insert(after.end(), history->readers.begin(), history->readers.end());
      *history = {.writer = record_.id};
    }
  }
  std::erase_if(after, [&](std::uint64_t id) { return id == 0 || id == record_.id; });
  std::ranges::sort(after);
  after.erase(std::unique(after.begin(), after.end()), after.end());
}

void NodeTrace::begin(const Node& node, Stream* stream) {
  Slice& whole = record_.whole;
  whole = {.name = node.name(), .detail = node.label(), .where = node.where};
  record_.activity = activity_of(node, whole.name);
  stream_ = stream;
  if (stream == nullptr) {
    whole.track = timeline_->track_of_this_thread();
    whole.begin = timeline_->now();
    return;
  }
  constexpr std::array kRoles = {"compute", "side", "copy in", "copy out", "communication"};
  stream_name_ = fmt::format("{} {}", to_string(node.device), kRoles.at(static_cast<std::size_t>(node.role)));
  whole.track = timeline_->track(stream_name_);
  marks_.push_back({.begin = stream->record_time(), .end = nullptr});
}

void NodeTrace::end(Stream* stream) { marks_.front().end = stream->record_time(); }

void NodeTrace::begin_part(std::string_view name, const std::string& detail, Where where, Stream* stream) {
  int track = record_.whole.track;
  if (stream != stream_) {
    const auto branch = std::ranges::find(branches_, stream) - branches_.begin();
    if (branch == std::ssize(branches_)) branches_.push_back(stream);
    track = timeline_->track(fmt::format("{} branch {}", stream_name_, branch + 1));
  }
  if (stream != nullptr) marks_.push_back({.begin = stream->record_time(), .end = nullptr});
  record_.parts.push_back({.name = std::string(name), .detail = detail, .track = track, .where = where});
  record_.parts.back().begin = record_.parts.back().end = timeline_->now();
}

void NodeTrace::end_part(Stream* stream) {
  record_.parts.back().end = timeline_->now();
  if (stream != nullptr) marks_.back().end = stream->record_time();
}

void NodeTrace::finish(GpuClock* clock) {
  Slice& whole = record_.whole;
  if (whole.name.empty() || (clock == nullptr && stream_ != nullptr)) return;  // it never ran
  whole.end = timeline_->now();
  if (clock != nullptr) {
    // CUDA returns elapsed times as floats, so each is measured from the nearest event to keep precision.
    const Event& start = *marks_[0].begin;
    // Their rounding must not start a node before the one ahead of it on the stream has ended.
    double& stream_end = clock->stream_ends[stream_];
    const double started = std::max(clock->time + start.seconds_since(*clock->mark), stream_end);
    for (std::size_t i = 0; i < marks_.size(); ++i) {
      Slice& slice = i == 0 ? whole : record_.parts[i - 1];
      slice.begin = started + marks_[i].begin->seconds_since(start);
      slice.end = marks_[i].end == nullptr ? slice.begin : started + marks_[i].end->seconds_since(start);
    }
    stream_end = whole.end;
  }
  timeline_->add(std::move(record_));
}

}  // namespace sluice::detail
