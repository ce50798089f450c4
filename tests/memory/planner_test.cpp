#include <algorithm>
#include <bitset>
#include <catch2/catch_test_macros.hpp>
#include <random>
#include <sstream>

#include "memory/occupancy.h"
#include "memory/planner.h"
#include "memory/precedence.h"

namespace sluice::detail::planner_test {
namespace {

using std::size_t;

constexpr size_t kAlignment = 64;
constexpr size_t kMostSteps = 48;

struct Schedule {
  std::vector<PlanStep> steps;
  std::vector<PlanBuffer> buffers;

  [[nodiscard]] ArenaPlan plan() const { return plan_arena(steps, buffers, kAlignment); }
};

/// For each step, all those that finish before it starts.
using Ancestors = std::vector<std::bitset<kMostSteps>>;

Ancestors ancestors_of(std::vector<PlanStep> steps, const std::vector<PlanEdge>& edges = {}) {
  for (const PlanEdge& edge : edges) steps[edge.after].after.push_back(edge.before);
  Ancestors ancestors(steps.size());
  for (size_t step = 0; step < steps.size(); ++step) {
    for (const size_t earlier : steps[step].after) {
      ancestors[step] |= ancestors[earlier];
      ancestors[step].set(earlier);
    }
  }
  return ancestors;
}

/// Each step reads a few earlier buffers and writes a few new ones. In a chain it also follows the
/// step before it.
Schedule random_schedule(unsigned seed, bool chain) {
  std::mt19937 random(seed);
  Schedule schedule{.steps = std::vector<PlanStep>(1 + (random() % kMostSteps)), .buffers = {}};
  auto& [steps, buffers] = schedule;
  for (size_t step = 0; step < steps.size(); ++step) {
    if (step > 0 && chain) steps[step].after.push_back(step - 1);
    if (step > 0 && random() % 5 == 0) steps[step].after.push_back(random() % step);
    if (random() % 8 == 0) steps[step].slack = random() % 5;

    std::vector<size_t> inputs;
    for (auto count = buffers.empty() ? 0 : random() % 4; count > 0; --count) {
      const size_t reach = random() % 4 == 0 ? buffers.size() : std::min<size_t>(buffers.size(), 4);
      const size_t input = buffers.size() - 1 - (random() % reach);
      if (buffers[input].uses.back() == step) continue;
      buffers[input].uses.push_back(step);
      steps[step].after.push_back(buffers[input].uses.front());
      inputs.push_back(input);
    }
    for (auto count = random() % 3; count > 0; --count) {
      const size_t bytes = random() % 2 == 0 ? 256 * (random() % 3) : random() % 2000;
      buffers.push_back({.bytes = bytes, .uses = {step}});
      if (random() % 3 != 0) buffers.back().may_replace = inputs;
    }
  }
  return schedule;
}

size_t padded(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// Judges a plan by brute force.
class Audit {
 public:
  Audit(const Schedule& schedule, const ArenaPlan& plan)
      : steps_(schedule.steps),
        buffers_(schedule.buffers),
        offsets_(plan.offsets),
        ancestors_(ancestors_of(schedule.steps, plan.edges)) {}

  [[nodiscard]] bool overlap(size_t a, size_t b) const {
    return std::max(offsets_[a], offsets_[b]) < std::min(end_of(a), end_of(b));
  }

  /// Whether `heir` is written exactly over `old`, by a step that may do that.
  [[nodiscard]] bool replaces(size_t old, size_t heir) const {
    return std::ranges::count(buffers_[heir].may_replace, old) > 0 && offsets_[old] == offsets_[heir] &&
           end_of(old) == end_of(heir) && end_of(old) > offsets_[old];
  }

  /// Whether every use of `old`, with its slack, is over before `heir` is written.
  [[nodiscard]] bool is_done_before(size_t old, size_t heir) const {
    const size_t birth = buffers_[heir].uses.front();
    return std::ranges::all_of(buffers_[old].uses, [&](size_t use) {
      if (use == birth) return replaces(old, heir);
      return ancestors_[birth][use] && use + steps_[use].slack < birth;
    });
  }

  /// A buffer and its replacement count once.
  [[nodiscard]] size_t peak_live() const {
    size_t peak = 0;
    for (size_t step = 0; step < steps_.size(); ++step) {
      std::vector<std::pair<size_t, size_t>> ranges;
      size_t live = 0;
      for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
        const std::pair range(offsets_[buffer], end_of(buffer));
        const std::vector<size_t>& uses = buffers_[buffer].uses;
        if (step < uses.front() || step > uses.back() || std::ranges::count(ranges, range) > 0) continue;
        ranges.push_back(range);
        live += range.second - range.first;
      }
      peak = std::max(peak, live);
    }
    return peak;
  }

  [[nodiscard]] size_t end_of(size_t buffer) const {
    return offsets_[buffer] + padded(buffers_[buffer].bytes);
  }

 private:
  const std::vector<PlanStep>& steps_;
  const std::vector<PlanBuffer>& buffers_;
  const std::vector<size_t>& offsets_;
  Ancestors ancestors_;
};

TEST_CASE("Precedence agrees with the transitive closure") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const std::vector<PlanStep> steps = random_schedule(seed, seed % 10 == 0).steps;
    const Precedence precedence(steps);
    Ancestors found(steps.size());
    for (size_t second = 0; second < steps.size(); ++second) {
      for (size_t first = 0; first < steps.size(); ++first)
        found[second][first] = precedence.before(first, second);
    }
    REQUIRE(found == ancestors_of(steps));
    REQUIRE(precedence.is_total() == std::ranges::all_of(found, [step = size_t{0}](const auto& each) mutable {
              return each.count() == step++;
            }));
  }
}

TEST_CASE("a graph too wide for Precedence to follow still orders each reuse") {
  constexpr size_t kBranches = 500;
  Schedule schedule;
  for (size_t first = 0; first < 2 * kBranches; first += 2) {
    schedule.steps.push_back({});
    schedule.steps.push_back({.after = {first}});
    schedule.buffers.push_back({.bytes = kAlignment, .uses = {first, first + 1}});
  }
  const ArenaPlan plan = schedule.plan();
  CHECK(plan.sizes.arena == kAlignment);
  for (size_t first = 2; first < 2 * kBranches; first += 2) {
    REQUIRE(std::ranges::any_of(
        plan.edges, [&](const PlanEdge& edge) { return edge.before == first - 1 && edge.after == first; }));
  }
}

TEST_CASE("Occupancy finds the gap that a search byte by byte does") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const size_t steps = 1 + (random() % kMostSteps);
    Occupancy occupancy(steps);
    std::vector<std::bitset<kMostSteps>> taken(1000);
    for (int buffer = 0; buffer < 60; ++buffer) {
      const size_t first = random() % steps;
      const size_t last = first + (random() % (steps - first));
      const size_t bytes = random() % 9;
      std::bitset<kMostSteps> life;
      for (size_t step = first; step <= last; ++step) life.set(step);
      size_t offset = 0;
      for (size_t byte = 0; byte < offset + bytes; ++byte) {
        if ((taken[byte] & life).any()) offset = byte + 1;
      }
      REQUIRE(occupancy.find_gap(first, last, bytes) == offset);
      occupancy.take(first, last, offset, bytes);
      for (size_t byte = offset; byte < offset + bytes; ++byte) taken[byte] |= life;
    }
  }
}

TEST_CASE("a long recurrence is packed tightly, though its searches are cut short") {
  // Each step saves two values for the way back, and one that is gathered at the turn.
  constexpr size_t kLength = 5000;
  Schedule schedule{.steps = {{}}, .buffers = {}};
  for (size_t step = 0; step < 2 * kLength; ++step) schedule.steps.push_back({.after = {step}});
  for (size_t step = 0; step < kLength; ++step) {
    for (const size_t last : {(2 * kLength) - step, kLength + (step / 2), kLength})
      schedule.buffers.push_back({.bytes = kAlignment, .uses = {step, last}});
  }
  for (size_t step = kLength; step < 2 * kLength; ++step)
    schedule.buffers.push_back({.bytes = kAlignment, .uses = {step, step + 1}});
  const ArenaPlan plan = schedule.plan();
  CHECK(plan.sizes.arena <= plan.sizes.peak_live + (plan.sizes.peak_live / 50));

  // The buffers are in order of birth, and each fills one slot.
  std::vector<size_t> free_from(plan.sizes.arena / kAlignment);
  size_t overlaps = 0;
  for (size_t buffer = 0; buffer < schedule.buffers.size(); ++buffer) {
    const std::vector<size_t>& uses = schedule.buffers[buffer].uses;
    size_t& slot = free_from.at(plan.offsets[buffer] / kAlignment);
    if (uses.front() < slot) ++overlaps;
    slot = uses.back() + 1;
  }
  CHECK(overlaps == 0);
}

TEST_CASE("no two buffers that may be live together overlap") {
  size_t shared = 0;
  size_t in_place = 0;
  size_t edges = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    const bool chain = seed % 5 == 0;
    const Schedule schedule = random_schedule(seed, chain);
    const ArenaPlan plan = schedule.plan();
    REQUIRE(plan.offsets.size() == schedule.buffers.size());
    const Ancestors given = ancestors_of(schedule.steps);
    REQUIRE(std::ranges::all_of(plan.edges, [&](const PlanEdge& edge) {
      return edge.before < edge.after && !given.at(edge.after)[edge.before];
    }));
    if (chain) REQUIRE(plan.edges.empty());
    edges += plan.edges.size();

    const Audit audit(schedule, plan);
    size_t unshared = 0;
    size_t top = 0;
    for (size_t later = 0; later < plan.offsets.size(); ++later) {
      if (plan.offsets[later] % kAlignment != 0) FAIL("buffer " << later << " is not aligned");
      unshared += padded(schedule.buffers[later].bytes);
      top = std::max(top, audit.end_of(later));
      for (size_t earlier = 0; earlier < later; ++earlier) {
        if (!audit.overlap(earlier, later)) continue;
        if (!audit.is_done_before(earlier, later)) FAIL("buffer " << later << " overwrites " << earlier);
        ++(audit.replaces(earlier, later) ? in_place : shared);
      }
    }
    REQUIRE(plan.sizes.arena == top);
    REQUIRE(plan.sizes.unshared == unshared);
    REQUIRE(plan.sizes.peak_live == audit.peak_live());
    REQUIRE(plan.sizes.peak_live <= plan.sizes.arena);
    REQUIRE(plan.sizes.arena <= unshared);
  }
  // Otherwise the schedules would test nothing.
  CHECK(shared > 0);
  CHECK(in_place > 0);
  CHECK(edges > 0);
}

TEST_CASE("a chain needs two buffers, or one if it works in place") {
  for (const bool in_place : {false, true}) {
    Schedule schedule{.steps = {{}}, .buffers = {}};
    for (size_t step = 0; step < 20; ++step) {
      schedule.steps.push_back({.after = {step}});
      schedule.buffers.push_back({.bytes = 1024, .uses = {step, step + 1}});
      if (in_place && step > 0) schedule.buffers.back().may_replace = {step - 1};
    }
    const ArenaPlan plan = schedule.plan();
    CHECK(plan.sizes.arena == (in_place ? 1024 : 2048));
    CHECK(plan.edges.empty());
  }
}

TEST_CASE("of two free places, a buffer takes the one that needs no edge") {
  // Two independent branches free a place each. The last step follows only one of them.
  for (const size_t branch : {0, 1}) {
    const Schedule schedule{
        .steps = {{}, {}, {.after = {0}}, {.after = {1}}, {.after = {2 + branch}}},
        .buffers = {
            {.bytes = 64, .uses = {0, 2}}, {.bytes = 64, .uses = {1, 3}}, {.bytes = 64, .uses = {4}}}};
    const ArenaPlan plan = schedule.plan();
    CHECK(plan.sizes.arena == 128);
    CHECK(plan.offsets[2] == plan.offsets[branch]);
    CHECK(plan.edges.empty());
  }
}

TEST_CASE("independent steps share memory at the price of an edge, unless one has slack") {
  Schedule schedule{.steps = {{}, {}}, .buffers = {{.bytes = 64, .uses = {0}}, {.bytes = 64, .uses = {1}}}};
  const ArenaPlan tight = schedule.plan();
  CHECK(tight.sizes.arena == 64);
  REQUIRE(tight.edges.size() == 1);
  CHECK(tight.edges[0].before == 0);
  CHECK(tight.edges[0].after == 1);

  schedule.steps[0].slack = 1;
  CHECK(schedule.plan().sizes.arena == 128);
  CHECK(schedule.plan().edges.empty());
}

TEST_CASE("an empty schedule needs no arena") { CHECK(Schedule().plan().sizes.arena == 0); }

TEST_CASE("a plan prints its three sizes") {
  std::ostringstream out;
  out << MemoryPlan{.arena = 1536, .peak_live = 1000, .unshared = size_t{3} << 30U};
  CHECK(out.str() == "arena 1.5 KiB (peak of live values 1000 bytes, 3.0 GiB with no sharing)");
}

}  // namespace
}  // namespace sluice::detail::planner_test
