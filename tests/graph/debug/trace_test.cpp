// Perfetto must keep all of a profile: it drops slices that cross on a track, and arrows that it cannot bind.
#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/networks.h"
#include "tests/support/scratch_cache.h"

namespace sluice::testing::trace_test {
namespace {

using nlohmann::json;

/// Records training, branches that run side by side, and ranges and asynchronous nodes that overlap.
std::string busy_trace() {
  const auto branches = compile([](const Array& x) {
    Array total = x;
    for (int branch = 1; branch <= 4; ++branch) {
      Array y = x * branch;
      for (int depth = 0; depth < 8; ++depth) y = softmax(matmul(y, x));
      total = total + y;
    }
    return total;
  });
  Profiler profiler;
  train_mixed_network({.steps = 2});
  auto first = std::make_unique<ProfileRange>("first");
  for (int call = 0; call < 4; ++call) branches(ones({32, 32})).wait();
  {
    const ProfileRange second("second");
    first = nullptr;
    Engine serial({.threads = 1});
    std::vector<Completion> open;
    for (int node = 0; node < 3; ++node)
      serial.push_async([&](Completion done) { open.push_back(std::move(done)); }, {.name = "download"});
    serial.push([&] { std::ranges::for_each(open, &Completion::finish); });
  }
  std::ostringstream text;
  profiler.stop().write_trace(text);
  return text.str();
}

TEST_CASE("a trace's slices nest to the nanosecond, and its arrows go forward from one slice to another") {
  const auto nanoseconds = [](double time) { return static_cast<std::int64_t>(time * 1000); };
  std::map<int, std::string> names;
  std::map<int, std::vector<std::pair<std::int64_t, std::int64_t>>> slices;
  std::map<int, std::int64_t> tails;
  int crossings = 0;
  int stray_arrows = 0;
  const json trace = json::parse(busy_trace());
  for (const json& event : trace["traceEvents"]) {
    const std::string phase = event["ph"];
    if (event["name"] == "thread_name") names[event["tid"]] = event["args"]["name"];
    if (phase == "M" || phase == "C") continue;
    const std::int64_t time = nanoseconds(event["ts"]);
    auto& track = slices[event["tid"]];
    if (phase == "X") {
      const std::int64_t end = time + nanoseconds(event["dur"]);
      for (const auto& [from, to] : track)
        crossings += time < from || (time < to && end > to) ? 1 : 0;  // they come in the order of time
      track.emplace_back(time, end);
      continue;
    }
    const bool is_inside = std::ranges::any_of(
        track, [&](const auto& slice) { return slice.first < time && time < slice.second; });
    const std::int64_t tail = tails.try_emplace(event["id"], time).first->second;
    stray_arrows += !is_inside || (phase == "f" && time <= tail) ? 1 : 0;
  }
  CHECK(crossings == 0);
  // The viewer lists tracks in the order of their ids.
  CHECK(std::ranges::is_sorted(names, {}, [](const auto& track) { return track.second; }));
  CHECK(stray_arrows == 0);
  CHECK(tails.size() > 10);
  // Only the two ranges cross, so nothing else needs a further track.
  std::vector<std::string> further;
  for (const auto& [track, on_it] : slices) {
    if (names.at(track).ends_with(')')) further.push_back(names.at(track));
  }
  CHECK(further == std::vector<std::string>{"program thread 0 (2)"});
}

TEST_CASE("Perfetto's trace processor imports all of a trace") {
  if (std::system("command -v trace_processor_shell >/dev/null") != 0)  // NOLINT(concurrency-mt-unsafe)
    SKIP("trace_processor_shell is not on the PATH");
  const ScratchCache scratch;
  std::filesystem::create_directories(scratch.folder);
  const std::string text = busy_trace();
  std::ofstream(scratch.folder / "trace.json") << text;
  const auto answer = [&](const std::string& query) {
    std::ofstream(scratch.folder / "query.sql") << query << ";\n";
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    REQUIRE(std::system(
                R"(cd "$SLUICE_CACHE_DIR" && trace_processor_shell -q query.sql trace.json >out.csv)") == 0);
    std::ifstream table(scratch.folder / "out.csv");
    std::string last;
    while (table >> last) continue;
    return std::stoll(last);
  };
  std::map<std::string, std::int64_t> written;
  const json trace = json::parse(text);
  for (const json& event : trace["traceEvents"]) ++written[event["ph"]];

  CHECK(answer("select count(*) from stats where value > 0 and severity != 'info'") == 0);
  CHECK(answer("select count(*) from slice") == written["X"]);
  CHECK(answer("select count(*) from flow") == written["f"]);
  CHECK(answer("select count(*) from counter join counter_track t on track_id = t.id "
               "where t.name like 'memory in use on %'") == written["C"]);
  CHECK(answer("select count(*) from slice join thread_track t on track_id = t.id join thread using (utid) "
               "where thread.name is not null") == written["X"]);
}

}  // namespace
}  // namespace sluice::testing::trace_test
