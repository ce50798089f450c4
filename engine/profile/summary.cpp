#include <fmt/format.h>
#include <fmt/ostream.h>
#include <sluice/profile.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ostream>

#include "engine/profile/data.h"

namespace sluice {
namespace detail {
namespace {

using Entry = ProfileSummary::Entry;

constexpr const char* kWaitingForWorker = "(ready, waiting for a worker or a stream)";
constexpr const char* kWaitingForProgram = "(the program, between its calls)";

class Totals {
 public:
  void add(const std::string& name, double time) {
    if (time < 0) return;
    Entry& entry = entries_.try_emplace(name, Entry{.name = name}).first->second;
    ++entry.count;
    entry.time += time;
  }

  [[nodiscard]] std::vector<Entry> longest_first() const {
    std::vector<Entry> sorted;
    for (const auto& [name, entry] : entries_) sorted.push_back(entry);
    std::ranges::stable_sort(sorted, std::greater(), &Entry::time);
    return sorted;
  }

 private:
  std::map<std::string, Entry> entries_;
};

void share_out_time(const TimelineData& data, ProfileSummary& summary) {
  struct Change {
    double time;
    int by;
    Activity activity;
  };
  std::vector<Change> changes;
  for (const NodeRecord& node : data.nodes) {
    changes.push_back({node.whole.begin, 1, node.activity});
    changes.push_back({node.whole.end, -1, node.activity});
  }
  std::ranges::stable_sort(changes, {}, &Change::time);
  const std::array shares = {&summary.computing, &summary.exposed_communication, &summary.exposed_copies,
                             &summary.waiting_for_loader, &summary.idle};
  std::array<int, shares.size() - 1> running{};
  double last = changes.front().time;
  for (const auto& [time, by, activity] : changes) {
    *shares.at(std::ranges::find_if(running, std::identity()) - running.begin()) += time - last;
    if (running[static_cast<std::size_t>(Activity::communicating)] > 0) summary.communication += time - last;
    running.at(static_cast<std::size_t>(activity)) += by;
    last = time;
  }
  summary.elapsed = last - changes.front().time;
}

/// Walks back from the node that ended last, each time to the node that it waited for last.
std::vector<Entry> critical_path(const TimelineData& data) {
  const auto end_of = [](const NodeRecord* node) { return node->whole.end; };
  std::vector<const NodeRecord*> by_end;
  for (const NodeRecord& node : data.nodes) by_end.push_back(&node);
  std::ranges::sort(by_end, {}, end_of);

  const auto begin_of = [](const NodeRecord& node) { return node.whole.begin; };
  const double start = begin_of(*std::ranges::min_element(data.nodes, {}, begin_of));

  Totals totals;
  for (const NodeRecord* node = by_end.back(); node != nullptr;) {
    if (node->parts.empty()) totals.add(node->whole.name, node->whole.end - node->whole.begin);
    for (const Slice& part : node->parts) {
      if (part.track == node->whole.track) totals.add(part.name, part.end - part.begin);
    }
    const NodeRecord* blocker = nullptr;
    double ready = node->pushed;
    for (const std::uint64_t id : node->after) {
      const NodeRecord* earlier = data.find(id);
      if (earlier == nullptr || end_of(earlier) < ready) continue;
      blocker = earlier;
      ready = end_of(earlier);
    }
    totals.add(kWaitingForWorker, node->whole.begin - std::max(ready, start));
    if (blocker == nullptr) {  // the program pushed it late, perhaps after waiting for another
      auto before = std::ranges::upper_bound(by_end, ready, {}, end_of);
      while (before != by_end.begin() && blocker == nullptr) {
        if ((*--before)->id < node->id) blocker = *before;
      }
      if (blocker != nullptr) totals.add(kWaitingForProgram, ready - end_of(blocker));
    }
    node = blocker;
  }
  return totals.longest_first();
}

const char* advice_on_idling(const std::vector<Entry>& critical_path) {
  const auto time_of = [&](const char* name) {
    const auto found = std::ranges::find(critical_path, name, &Entry::name);
    return found == critical_path.end() ? 0 : found->time;
  };
  return time_of(kWaitingForWorker) > time_of(kWaitingForProgram)
             ? "nodes wait to be started, so make them fewer and larger, or give the workers cores of their "
               "own"
             : "nothing is queued, so wait for values less often, and compile any step that is eager";
}

/// A user's name may hold anything, so control characters are escaped.
std::string printable(const std::string& name) {
  const std::string quoted = fmt::format("{:?}", name);
  const bool is_plain = std::ranges::none_of(name, [](unsigned char letter) { return std::iscntrl(letter); });
  return is_plain ? name : quoted.substr(1, quoted.size() - 2);
}

void print_entries(std::ostream& out, const char* title, const std::vector<Entry>& entries, double elapsed) {
  constexpr std::size_t kMostShown = 12;
  fmt::print(out, "{:<44} {:>9} {:>11} {:>6}\n", title, "Count", "ms", "Share");
  for (std::size_t i = 0; i < std::min(entries.size(), kMostShown); ++i) {
    fmt::print(out, "  {:<42} {:>9} {:>11.3f} {:>5.1f}%\n", printable(entries[i].name), entries[i].count,
               1e3 * entries[i].time, 100 * entries[i].time / elapsed);
  }
  if (entries.size() > kMostShown) fmt::print(out, "  and {} more\n", entries.size() - kMostShown);
}

}  // namespace
}  // namespace detail

ProfileSummary Profile::summary() const { return detail::summarize(*data_); }

ProfileSummary detail::summarize(const TimelineData& data) {
  ProfileSummary summary;
  summary.truncated = data.truncated;
  std::map<std::string, std::size_t> peaks;
  for (const auto& [pool, time, bytes] : data.memory) peaks[pool] = std::max(peaks[pool], bytes);
  for (const auto& [name, bytes] : peaks) summary.peak_memory.push_back({.name = name, .bytes = bytes});
  if (data.nodes.empty()) return summary;

  Totals operators;
  for (const NodeRecord& node : data.nodes) {
    if (node.parts.empty()) operators.add(node.whole.name, node.whole.end - node.whole.begin);
    for (const Slice& part : node.parts) operators.add(part.name, part.end - part.begin);
  }
  summary.operators = operators.longest_first();
  summary.critical_path = critical_path(data);
  share_out_time(data, summary);
  return summary;
}

std::ostream& operator<<(std::ostream& out, const ProfileSummary& summary) {
  if (summary.operators.empty()) return out << "Nothing ran while the profiler was recording.\n";
  struct Share {
    const char* name;
    double time;
    const char* advice;
  };
  const std::array<Share, 5> shares = {{
      {"computing", summary.computing, ""},
      {"communication that is not hidden", summary.exposed_communication,
       "use a larger batch, or compress the gradients"},
      {"copies that are not hidden", summary.exposed_copies,
       "keep arrays on their device, and read fewer values"},
      {"waiting for the loader", summary.waiting_for_loader, "give it more threads, or smaller images"},
      {"idle", summary.idle, detail::advice_on_idling(summary.critical_path)},
  }};
  fmt::print(out, "{:<54} {:>11.3f} ms{}\n", "Elapsed", 1e3 * summary.elapsed,
             summary.truncated ? ", until the profile was full" : "");
  for (const Share& share : shares) {
    fmt::print(out, "  {:<52} {:>11.3f} {:>5.1f}%\n", share.name, 1e3 * share.time,
               100 * share.time / summary.elapsed);
  }
  if (summary.communication > 0)
    fmt::print(out, "{:<54} {:>11.3f} ms\n", "Communication, hidden or not", 1e3 * summary.communication);
  detail::print_entries(out, "Operators", summary.operators, summary.elapsed);
  detail::print_entries(out, "Critical path", summary.critical_path, summary.elapsed);
  for (const auto& [pool, bytes] : summary.peak_memory) {
    fmt::print(out, "Peak in use on {}: {:.1f} MiB\n", pool, static_cast<double>(bytes) * 0x1p-20);
  }
  const Share& worst = *std::ranges::max_element(shares.begin() + 1, shares.end(), {}, &Share::time);
  if (worst.time < summary.elapsed / 10)
    return out << "Computing sets the pace: look at the first operators above.\n";
  fmt::print(out, "{:.0f}% of the time is {}: {}.\n", 100 * worst.time / summary.elapsed, worst.name,
             worst.advice);
  return out;
}

}  // namespace sluice
