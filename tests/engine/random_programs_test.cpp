// Random programs, pushed from several threads at once, against a plain loop over the same steps.
#include <algorithm>
#include <array>
#include <catch2/generators/catch_generators.hpp>
#include <optional>
#include <random>
#include <vector>

#include "engine/scheduler/scheduler.h"
#include "tests/engine/support.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::random_programs_test {
namespace {

using detail::Access;

constexpr std::size_t kCells = 10;
constexpr std::size_t kPushers = 3;
constexpr std::size_t kStepsEach = 150;

using Cells = std::array<std::uint64_t, kCells>;

struct Step {
  std::uint64_t salt = 0;
  /// A cell may come up more than once in these.
  std::vector<std::size_t> reads{};
  std::vector<std::size_t> writes{};
  Device device{};
  detail::StreamRole role{};
  int priority = 0;
  bool cheap = false;
  bool asynchronous = false;
  bool fails = false;
  bool then_wait = false;

  // What the engine made of it.
  std::uint64_t sequence = 0;
  std::optional<std::uint64_t> seen{};

  /// Returns a digest of what it read.
  std::uint64_t apply(Cells& cells) const {
    std::uint64_t digest = salt;
    for (const std::size_t cell : reads)
      digest = (digest ^ (digest >> 29U) ^ cells[cell]) * 0x9e3779b97f4a7c15U;
    if (salt % 16 == 0) std::this_thread::yield();
    for (const std::size_t cell : writes) cells[cell] = digest + cell;
    return digest;
  }
};

Step random_step(std::mt19937_64& random, bool with_gpus) {
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  Step step{.salt = random()};
  for (auto count = random() % 4; count > 0; --count) step.reads.push_back(random() % kCells);
  for (auto count = random() % 3; count > 0; --count) step.writes.push_back(random() % kCells);
  if (!step.writes.empty() && one_in(3)) step.reads.push_back(step.writes.front());
  step.priority = static_cast<int>(random() % 5) - 2;
  step.fails = one_in(80);
  step.then_wait = one_in(40);
  if (with_gpus && !one_in(4)) {
    step.device = gpu(static_cast<int>(random() % SimulatedGpu::kDevices));
    step.role = static_cast<detail::StreamRole>(random() % detail::kStreamRoles);
  } else {
    step.cheap = one_in(3);
    step.asynchronous = one_in(8);
  }
  return step;
}

/// Runs steps on an engine.
class Run {
 public:
  explicit Run(const EngineOptions& options) : engine_(options) {
    for (Variable& variable : variables_) variable = engine_.new_variable();
  }

  /// Each thread pushes its own part of `steps`. Returns the cells, with none for a spoiled one.
  std::vector<std::optional<std::uint64_t>> outcome(std::vector<Step>& steps) {
    std::vector<std::jthread> pushers;
    pushers.reserve(kPushers);
    for (std::size_t first = 0; first < steps.size(); first += kStepsEach) {
      pushers.emplace_back([&, first] {
        for (std::size_t i = first; i < first + kStepsEach; ++i) push(steps[i]);
      });
    }
    pushers.clear();
    succeeds([&] { engine_.wait_all(); });

    std::vector<std::optional<std::uint64_t>> values(kCells);
    for (std::size_t cell = 0; cell < kCells; ++cell) {
      if (succeeds([&] { engine_.wait(variables_[cell]); })) values[cell] = cells_[cell];
    }
    return values;
  }

 private:
  struct StepNode final : detail::Node {
    StepNode(Run& parent, Step& own) : owner(parent), step(own) {}

    void run(detail::Stream* stream) override {
      if (step.asynchronous) {
        owner.finish_elsewhere(step, detail::Scheduler::hold(*this));
      } else if (step.fails) {
        throw_boom();
      } else if (stream != nullptr) {
        enqueue(*stream, [this] { step.seen = step.apply(owner.cells_); });
      } else {
        step.seen = step.apply(owner.cells_);
      }
    }
    void discard() noexcept override { step.sequence = sequence; }
    [[nodiscard]] std::string label() const override { return "a step"; }

    Run& owner;
    Step& step;
  };

  static bool succeeds(const std::function<void()>& wait) {
    try {
      wait();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void push(Step& step) {
    auto node = std::make_unique<StepNode>(*this, step);
    const auto use = [&](std::size_t cell, Access access) {
      node->uses.push_back({detail::EngineAccess::state(variables_[cell]), access});
    };
    for (const std::size_t cell : step.reads) use(cell, Access::read);
    for (const std::size_t cell : step.writes) use(cell, Access::write);
    node->device = step.device;
    node->role = step.role;
    node->priority = step.priority;
    node->cheap = step.cheap;
    detail::EngineAccess::scheduler(engine_).push(std::move(node));
    if (step.then_wait) succeeds([&] { engine_.wait(variables_[step.salt % kCells]); });
  }

  void finish_elsewhere(Step& step, Completion completion) {
    const std::scoped_lock lock(mutex_);
    finishers_.emplace_back([this, &step, done = std::move(completion)]() mutable {
      if (!step.fails) step.seen = step.apply(cells_);
      done.fail(step.fails ? std::make_exception_ptr(Error("boom")) : nullptr);
    });
  }

  Engine engine_;
  std::array<Variable, kCells> variables_;
  Cells cells_{};
  std::mutex mutex_;
  std::vector<std::jthread> finishers_;
};

/// The rules of `Engine`, one step at a time. Fills in `seen`.
std::vector<std::optional<std::uint64_t>> serial_outcome(std::vector<Step>& steps) {
  Cells cells{};
  std::array<bool, kCells> spoiled{};
  for (Step& step : steps) {
    const bool skipped = std::ranges::any_of(step.reads, [&](std::size_t cell) { return spoiled[cell]; });
    step.seen = skipped || step.fails ? std::nullopt : std::optional(step.apply(cells));
    for (const std::size_t cell : step.writes) {
      const bool kept = skipped && std::ranges::count(step.reads, cell) > 0;
      if (!kept) spoiled[cell] = !step.seen.has_value();
    }
  }
  std::vector<std::optional<std::uint64_t>> values(kCells);
  for (std::size_t cell = 0; cell < kCells; ++cell) {
    if (!spoiled[cell]) values[cell] = cells[cell];
  }
  return values;
}

void check_random_programs(EngineOptions options, bool with_gpus, std::uint32_t programs) {
  std::size_t ran = 0;
  std::size_t skipped = 0;
  for (std::uint32_t seed = 0; seed < programs; ++seed) {
    CAPTURE(options.threads, options.serial, seed);
    std::mt19937_64 random(seed);
    std::vector<Step> steps(kPushers * kStepsEach);
    std::ranges::generate(steps, [&] { return random_step(random, with_gpus); });
    simulated_gpu().set_delays(seed, std::chrono::microseconds(200));
    options.max_pending_nodes = seed % 2 == 0 ? 4096 : 7;
    const auto values = Run(options).outcome(steps);

    for (auto first = steps.begin(); first != steps.end(); first += kStepsEach) {
      REQUIRE(std::ranges::is_sorted(first, first + kStepsEach, {}, &Step::sequence));
    }
    std::ranges::sort(steps, {}, &Step::sequence);
    std::vector<Step> replayed = steps;
    REQUIRE(values == serial_outcome(replayed));
    REQUIRE(std::ranges::equal(steps, replayed, {}, &Step::seen, &Step::seen));
    for (const Step& step : steps) {
      if (!step.fails) ++(step.seen.has_value() ? ran : skipped);
    }
  }
  // The shares vary with the order in which the threads pushed, so they need enough programs to settle.
  CHECK(skipped > 0);
  CHECK(ran > skipped);
}

TEST_CASE("random programs on the host equal a serial run") {
  check_random_programs({.threads = GENERATE(1, 2, 8, 16, 64)}, false, 16);
}

TEST_CASE("random programs on the host and on streams equal a serial run") {
  check_random_programs({.threads = GENERATE(1, 2, 8, 64)}, true, 8);
}

TEST_CASE("random programs in serial mode equal a serial run") {
  check_random_programs({.threads = 2, .serial = true}, GENERATE(false, true), 16);
}

}  // namespace
}  // namespace sluice::testing::random_programs_test
