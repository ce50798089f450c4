#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "engine/profile/data.h"
#include "tests/support/networks.h"

namespace sluice::testing::profile_test {
namespace {

using detail::Activity;
using nlohmann::json;
using Entries = std::vector<ProfileSummary::Entry>;

ProfileSummary::Entry entry(const Entries& entries, const std::string& name) {
  const auto found = std::ranges::find(entries, name, &ProfileSummary::Entry::name);
  return found == entries.end() ? ProfileSummary::Entry{} : *found;
}

json events_of(const Profile& profile) {
  std::stringstream text;
  profile.write_trace(text);
  return json::parse(text)["traceEvents"];
}

TEST_CASE("a profile counts each operator, eager or compiled, and only while it records") {
  const Array x = ones({64, 64});
  const auto work = [](const Array& y) { return sum(matmul(softmax(matmul(y, y)), y)); };
  const auto compiled = compile(work);
  const bool eager = GENERATE(false, true);
  work(x).wait();
  Profiler profiler;
  for (int call = 0; call < 3; ++call) eager ? work(x) : compiled(x);
  const Profile profile = profiler.stop();
  work(x).wait();
  const ProfileSummary summary = profile.summary();
  CHECK(entry(summary.operators, "sum").count == 3);
  CHECK(entry(summary.operators, "matmul").count == 6);
  CHECK(entry(summary.operators, "softmax").count == 3);
  CHECK(entry(summary.operators, "matmul").time > 0);
  CHECK(summary.peak_memory.at(0).bytes >= 2 * 64 * 64 * sizeof(float));
}

TEST_CASE("a profile changes no result, and its slices nest on each track") {
  const Floats expected = train_mixed_network({.steps = 3});
  Profiler profiler({.gpu_operators = GENERATE(false, true)});
  CHECK(train_mixed_network({.steps = 3}) == expected);
  std::map<int, std::vector<std::pair<double, double>>> tracks;
  std::map<std::string, int> phases;
  for (const json& event : events_of(profiler.stop())) {
    ++phases[event["ph"]];
    if (event["ph"] == "X") tracks[event["tid"]].emplace_back(event["ts"], -double{event["dur"]});
  }
  CHECK(phases["C"] > 0);
  CHECK(phases["s"] == phases["f"]);
  int crossings = 0;
  for (auto& [track, slices] : tracks) {
    constexpr double kSlack = 2;  // microseconds; a GPU's times are floats
    std::ranges::sort(slices);
    std::vector<double> ends;
    for (const auto& [begin, minus_length] : slices) {
      while (!ends.empty() && ends.back() <= begin + kSlack) ends.pop_back();
      crossings += !ends.empty() && begin - minus_length > ends.back() + kSlack ? 1 : 0;
      ends.push_back(begin - minus_length);
    }
  }
  CHECK(crossings == 0);
}

TEST_CASE("a trace has an arrow for each dependency, and keeps any name as text") {
  Engine engine({.threads = 2});
  const Variable data = engine.new_variable();
  const std::string odd = "a \"b\"\\\n</script>";
  Profiler profiler;
  {
    const ProfileRange range("bytes \xff");
    engine.push([] {}, {.writes = {data}, .name = odd});
    engine.push([] {}, {.reads = {data}, .name = "reader"});
    engine.push([] {}, {.reads = {data}, .name = "reader"});
    engine.push_async([](Completion done) { done.finish(); }, {.writes = {data}, .name = "last"});
    engine.push([] {}, {.name = "apart"});
    engine.wait_all();
  }
  std::map<std::string, int> names;
  for (const json& event : events_of(profiler.stop())) ++names[event["name"]];
  CHECK(names[odd] == 1);
  CHECK(names["bytes \uFFFD"] == 1);
  CHECK(names["dependency"] == 2 * 5);
}

TEST_CASE("the summary of a known timeline") {
  detail::TimelineData data;
  const auto add = [&](const char* name, Activity activity, double pushed, double begin, double end,
                       std::vector<std::uint64_t> after) {
    data.nodes.push_back({.id = data.nodes.size() + 1,
                          .activity = activity,
                          .pushed = pushed,
                          .whole = {.name = name, .begin = begin, .end = end},
                          .after = std::move(after)});
  };
  add("load", Activity::loading, 0, 0, 3, {});
  add("backward", Activity::computing, 0, 3, 9, {1});
  add("aside", Activity::computing, 0, 4, 5, {1});
  add("reduce", Activity::communicating, 0, 7, 13, {3});
  add("update", Activity::computing, 0, 13, 14, {2, 4});
  add("late", Activity::copying, 19, 19, 20, {5});
  const ProfileSummary summary = detail::summarize(data);
  CHECK(summary.elapsed == 20);
  CHECK(summary.computing == 7);
  CHECK(summary.communication == 6);
  CHECK(summary.exposed_communication == 4);
  CHECK(summary.exposed_copies == 1);
  CHECK(summary.waiting_for_loader == 3);
  CHECK(summary.idle == 5);
  CHECK(entry(summary.critical_path, "backward").count == 0);
  CHECK(entry(summary.critical_path, "reduce").time == 6);
  CHECK(entry(summary.critical_path, "(ready, waiting for a worker or a stream)").time == 3);
  CHECK(entry(summary.critical_path, "(the program, between its calls)").time == 5);
  std::ostringstream text;
  text << summary;
  CHECK(text.str().find("25% of the time is idle: nothing is queued") != std::string::npos);

  data.nodes.clear();
  add("say \"when\"", Activity::computing, -50, 0, 1, {});
  add("two\nlines", Activity::computing, -50, 9, 10, {1});
  const ProfileSummary starved = detail::summarize(data);
  CHECK(entry(starved.critical_path, "(ready, waiting for a worker or a stream)").time == 8);
  text << starved;
  for (const char* words : {"80% of the time is idle: nodes wait", "  say \"when\" ", "  two\\nlines "}) {
    CHECK(text.str().find(words) != std::string::npos);
  }
}

TEST_CASE("one profiler records at a time, and a failure does not spoil the next") {
  {
    Profiler first;
    CHECK(error_of([] { const Profiler second; }).find("another is recording") != std::string::npos);
    cross_entropy(ones({1, 2}), full({1}, 5));
    CHECK(error_of([&] { first.stop(); }).find("the label 5") != std::string::npos);
  }
  Profiler next;
  CHECK(next.stop().summary().operators.empty());
  CHECK(error_of([&] { next.stop(); }).find("stopped already") != std::string::npos);
}

}  // namespace
}  // namespace sluice::testing::profile_test
