#include <fmt/format.h>
#include <sluice/profile.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "engine/profile/data.h"

namespace sluice {
namespace detail {
namespace {

using nlohmann::json;

class TraceWriter {
 public:
  TraceWriter(const TimelineData& data, std::ostream& out) : data_(data), out_(out), tracks_(data.tracks) {
    for (const NodeRecord& node : data.nodes) node_tracks_.push_back(track_for(node.whole));
  }

  void write() {
    out_ << R"({"displayTimeUnit":"ms","traceEvents":[)" << '\n';
    for (std::size_t track = 0; track < tracks_.size(); ++track) {
      event({{"ph", "M"}, {"name", "thread_name"}, {"tid", track + 1}, {"args", {{"name", tracks_[track]}}}});
    }
    for (const Slice& span : data_.spans) slice(span, span.track, "thread");
    for (const NodeRecord& node : data_.nodes) {
      slice(node.whole, track_of(node), "node");
      for (const Slice& part : node.parts) slice(part, part.track, "operator");
      for (const std::uint64_t id : node.after) {
        if (const NodeRecord* earlier = data_.find(id)) arrow(*earlier, node);
      }
    }
    for (const auto& [pool, time, bytes] : data_.memory) {
      event({{"ph", "C"},
             {"name", "memory in use on " + pool},
             {"ts", microseconds(time)},
             {"args", {{"bytes", bytes}}}});
    }
    out_ << R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"Sluice"}})" << "\n]}\n";
  }

 private:
  /// Rounds to whole nanoseconds, so that rounding never makes an operator seem to outlast its node.
  static std::int64_t nanoseconds(double seconds) { return std::llround(1e9 * seconds); }
  static double microseconds(double seconds) { return static_cast<double>(nanoseconds(seconds)) / 1e3; }

  /// Asynchronous nodes may overlap in any way, so each takes a track that is free.
  int track_for(const Slice& node) {
    if (node.track != Slice::kNoTrack) return node.track;
    const auto free = std::ranges::find_if(busy_until_, [&](double end) { return end <= node.begin; }) -
                      busy_until_.begin();
    if (free == std::ssize(busy_until_)) {
      tracks_.push_back(fmt::format("asynchronous nodes {}", free));
      busy_until_.emplace_back();
    }
    busy_until_[free] = node.end;
    return static_cast<int>(std::ssize(data_.tracks) + free);
  }
  [[nodiscard]] int track_of(const NodeRecord& node) const {
    return node_tracks_[&node - data_.nodes.data()];
  }

  void event(json fields) {
    fields["pid"] = 1;
    out_ << fields.dump(-1, ' ', false, json::error_handler_t::replace) << ",\n";
  }

  void slice(const Slice& timed, int track, const char* category) {
    json details = json::object();
    if (timed.detail != timed.name && !timed.detail.empty()) details["call"] = timed.detail;
    if (timed.where.line() != 0)
      details["line"] = fmt::format("{}:{}", timed.where.file_name(), timed.where.line());
    event({{"ph", "X"},
           {"cat", category},
           {"name", timed.name},
           {"tid", track + 1},
           {"ts", microseconds(timed.begin)},
           {"dur", static_cast<double>(nanoseconds(timed.end) - nanoseconds(timed.begin)) / 1e3},
           {"args", details}});
  }

  /// Writes a dependency arrow. The viewer binds each end to the slice that contains its timestamp.
  void arrow(const NodeRecord& from, const NodeRecord& to) {
    ++arrows_;
    const auto end = [&](const char* phase, const NodeRecord& node, double time) {
      event({{"ph", phase},
             {"cat", "dependency"},
             {"name", "dependency"},
             {"bp", "e"},
             {"id", arrows_},
             {"tid", track_of(node) + 1},
             {"ts", microseconds(time)}});
    };
    constexpr double kJustInside = 2e-9;
    end("s", from, std::max(from.whole.begin, from.whole.end - kJustInside));
    end("f", to, std::min(to.whole.end, to.whole.begin + kJustInside));
  }

  const TimelineData& data_;
  std::ostream& out_;
  std::vector<std::string> tracks_;
  std::vector<int> node_tracks_;
  std::vector<double> busy_until_;
  std::int64_t arrows_ = 0;
};

}  // namespace
}  // namespace detail

void Profile::write_trace(std::ostream& out) const { detail::TraceWriter(*data_, out).write(); }

}  // namespace sluice
