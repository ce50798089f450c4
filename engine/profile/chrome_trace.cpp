// Perfetto drops a slice that partly overlaps another on its track, by even a nanosecond, and an arrow that
// ends before it starts. So this file lays the slices out in whole nanoseconds before it writes them.
#include <fmt/format.h>
#include <sluice/profile.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ostream>

#include "engine/profile/data.h"

namespace sluice {
namespace detail {
namespace {

using nlohmann::json;

class TraceWriter {
 public:
  TraceWriter(const TimelineData& data, std::ostream& out) : data_(data), out_(out), tracks_(data.tracks) {
    for (const NodeRecord& node : data.nodes) add(node.whole, "node");
    for (const NodeRecord& node : data.nodes) {
      for (const Slice& part : node.parts) add(part, "operator");
    }
    for (const Slice& span : data.spans) add(span, "thread");
    for (Bar& bar : bars_) by_time_.push_back(&bar);
    std::ranges::stable_sort(by_time_, {}, [](const Bar* bar) { return std::pair(bar->begin, -bar->end); });
    for (Bar* bar : by_time_) choose_track(*bar);
    number_tracks();
  }

  void write() {
    out_ << R"({"displayTimeUnit":"ms","traceEvents":[)" << '\n';
    for (std::size_t track = 0; track < tracks_.size(); ++track) {
      event({{"ph", "M"},
             {"name", "thread_name"},
             {"tid", tids_[track]},
             {"args", {{"name", tracks_[track]}}}});
    }
    for (const Bar* bar : by_time_) slice(*bar);
    for (const NodeRecord& node : data_.nodes) {
      for (const std::uint64_t id : node.after) {
        if (const NodeRecord* earlier = data_.find(id)) arrow(bar_of(*earlier), bar_of(node));
      }
    }
    for (const auto& [pool, time, bytes] : data_.memory) {
      event({{"ph", "C"},
             {"name", "memory in use on " + pool},
             {"ts", microseconds(nanoseconds(time))},
             {"args", {{"bytes", bytes}}}});
    }
    out_ << R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"Sluice"}})" << "\n]}\n";
  }

 private:
  /// Is a slice as it will be drawn. Its times are in nanoseconds.
  struct Bar {
    const Slice* timed;
    const char* category;
    std::int64_t begin;
    std::int64_t end;
    int track = 0;
  };

  /// Holds a track, and the ends of the slices that are open on it, outermost first.
  struct Row {
    int track;
    std::vector<std::int64_t> open{};
  };

  static std::int64_t nanoseconds(double seconds) { return std::llround(1e9 * std::max(seconds, 0.0)); }
  /// Readers multiply by 1,000, and some then truncate. The added quarter makes them all get the same
  /// integer.
  static double microseconds(std::int64_t time) { return (static_cast<double>(time) + 0.25) / 1e3; }

  void add(const Slice& timed, const char* category) {
    bars_.push_back({&timed, category, nanoseconds(timed.begin), nanoseconds(timed.end)});
  }
  [[nodiscard]] const Bar& bar_of(const NodeRecord& node) const { return bars_[&node - data_.nodes.data()]; }

  /// Puts the bar on its own track if it nests there, and otherwise on the first further one that has room.
  /// Asynchronous nodes have no track of their own, and do not nest.
  void choose_track(Bar& bar) {
    const int own = bar.timed->track;
    const bool is_asynchronous = own == Slice::kNoTrack;
    std::vector<Row>& rows = rows_[own + 1];
    for (std::size_t index = 0;; ++index) {
      if (index == rows.size() && index == 0 && !is_asynchronous) rows.push_back({own});
      if (index == rows.size()) {
        rows.push_back({static_cast<int>(tracks_.size())});
        tracks_.push_back(is_asynchronous ? fmt::format("asynchronous nodes {}", index)
                                          : fmt::format("{} ({})", tracks_[own], index + 1));
      }
      auto& [track, open] = rows[index];
      while (!open.empty() && open.back() <= bar.begin) open.pop_back();
      if (!open.empty() && (is_asynchronous || bar.end > open.back())) continue;
      open.push_back(bar.end);
      bar.track = track;
      return;
    }
  }

  /// Perfetto orders tracks by their thread ids, and prints the id after the name. It would also take the
  /// track with the process's id for the main thread.
  void number_tracks() {
    constexpr int kFirstId = 1001;
    std::vector<std::size_t> order(tracks_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
      return strverscmp(tracks_[a].c_str(), tracks_[b].c_str()) < 0;
    });
    tids_.resize(order.size());
    for (std::size_t place = 0; place < order.size(); ++place)
      tids_[order[place]] = kFirstId + static_cast<int>(place);
  }

  void event(json fields) {
    fields["pid"] = 1;
    out_ << fields.dump(-1, ' ', false, json::error_handler_t::replace) << ",\n";
  }

  void slice(const Bar& bar) {
    const Slice& timed = *bar.timed;
    json details = json::object();
    if (timed.detail != timed.name && !timed.detail.empty()) details["call"] = timed.detail;
    if (timed.where.line() != 0)
      details["line"] = fmt::format("{}:{}", timed.where.file_name(), timed.where.line());
    event({{"ph", "X"},
           {"cat", bar.category},
           {"name", timed.name},
           {"tid", tids_[bar.track]},
           {"ts", microseconds(bar.begin)},
           {"dur", microseconds(std::max<std::int64_t>(bar.end - bar.begin, 0))},
           {"args", details}});
  }

  /// Writes a dependency arrow. The viewer binds each end to the slice that contains its timestamp. A GPU's
  /// clock is a little off from the host's, so a node may seem to start before the one that it waited for.
  void arrow(const Bar& from, const Bar& to) {
    const std::int64_t head = std::max(to.begin + 1, from.begin + 2);
    const std::int64_t tail = std::min(from.end, head) - 1;
    if (tail <= from.begin || head >= to.end) return;
    ++arrows_;
    const auto end = [&](const char* phase, const Bar& bar, std::int64_t time) {
      event({{"ph", phase},
             {"cat", "dependency"},
             {"name", "dependency"},
             {"bp", "e"},
             {"id", arrows_},
             {"tid", tids_[bar.track]},
             {"ts", microseconds(time)}});
    };
    end("s", from, tail);
    end("f", to, head);
  }

  const TimelineData& data_;
  std::ostream& out_;
  std::vector<std::string> tracks_;
  std::vector<int> tids_;
  /// The nodes' bars come first, in the order of the nodes.
  std::vector<Bar> bars_;
  std::vector<Bar*> by_time_;
  /// Has an entry for the asynchronous nodes, and then one for each recorded track.
  std::vector<std::vector<Row>> rows_ = std::vector<std::vector<Row>>(data_.tracks.size() + 1);
  std::int64_t arrows_ = 0;
};

}  // namespace
}  // namespace detail

void Profile::write_trace(std::ostream& out) const { detail::TraceWriter(*data_, out).write(); }

}  // namespace sluice
