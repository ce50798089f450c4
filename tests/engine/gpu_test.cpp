// Nodes on simulated streams.
#include <catch2/generators/catch_generators.hpp>
#include <functional>
#include <vector>

#include "engine/scheduler/scheduler.h"
#include "tests/engine/support.h"
#include "tests/support/simulated_gpu.h"

namespace sluice::testing::gpu_test {
namespace {

using detail::StreamRole;

struct Launch {
  std::vector<Variable> reads{};
  std::vector<Variable> writes{};
  Device device = gpu(0);
  StreamRole role = StreamRole::compute;
  int priority = 0;
  /// Called on the stream; on the submitting thread, once that is queued; and when it has finished.
  std::function<void()> work = do_nothing;
  std::function<void()> issued = do_nothing;
  std::function<void()> verify = do_nothing;
};

struct LaunchNode final : detail::Node {
  void run(detail::Stream* stream) override {
    enqueue(*stream, launch.work);
    launch.issued();
  }
  void verify() override { launch.verify(); }
  [[nodiscard]] std::string label() const override { return "a kernel"; }
  Launch launch;
};

struct OnGpus {
  void push(const Launch& launch) {
    auto node = std::make_unique<LaunchNode>();
    for (const Variable& read : launch.reads) {
      node->uses.push_back({detail::EngineAccess::state(read), detail::Access::read});
    }
    for (const Variable& written : launch.writes) {
      node->uses.push_back({detail::EngineAccess::state(written), detail::Access::write});
    }
    node->device = launch.device;
    node->role = launch.role;
    node->priority = launch.priority;
    node->launch = launch;
    detail::EngineAccess::scheduler(engine).push(std::move(node));
  }
  [[nodiscard]] std::size_t stream_waits() const { return gpus.counters().stream_waits - earlier_waits; }

  SimulatedGpu& gpus = simulated_gpu();
  std::size_t earlier_waits = gpus.counters().stream_waits;
  /// For work that keeps its stream busy.
  Gate stall;
  Engine engine{{.threads = 1}};
  Variable a = engine.new_variable();
  Variable b = engine.new_variable();
};

TEST_CASE_METHOD(OnGpus, "a chain is issued while the device is busy, with events only between streams") {
  constexpr int kLength = 100;
  const int hop = GENERATE(0, 1, 2);  // none, between roles, between devices
  Gate all_issued(kLength);
  int count = 0;
  push({.writes = {a}, .work = [&] { stall.wait(); }});
  for (int i = 1; i <= kLength; ++i) {
    push({.reads = {a},
          .writes = {a},
          .device = gpu(hop == 2 ? i % 2 : 0),
          .role = hop == 1 && i % 2 == 1 ? StreamRole::side : StreamRole::compute,
          .work = [&count, i] { count += count == i - 1 ? 1 : 0; },
          .issued = [&] { all_issued.open(); }});
  }
  all_issued.wait();
  CHECK(count == 0);
  CHECK(stream_waits() == (hop == 0 ? 0 : kLength));
  stall.open();
  engine.wait(a);
  CHECK(count == kLength);
}

TEST_CASE_METHOD(OnGpus, "work that has finished needs no event") {
  push({.writes = {a}});
  engine.wait(a);
  push({.reads = {a}, .role = StreamRole::copy_out});
  engine.wait_all();
  CHECK(stream_waits() == 0);
}

TEST_CASE_METHOD(OnGpus, "a host node waits for the device without holding the only worker") {
  int value = 0;
  int seen = 0;
  Gate issued;
  push({.writes = {a},
        .work =
            [&] {
              stall.wait();
              value = 7;
            },
        .issued = [&] { issued.open(); }});
  issued.wait();
  engine.push([&] { seen = value; }, {.reads = {a}, .priority = 1, .cheap = GENERATE(false, true)});
  give_it_a_chance();
  engine.push([&] { stall.open(); });
  engine.wait_all();
  CHECK(seen == 7);
}

TEST_CASE_METHOD(OnGpus, "a write waits for a read that is still on another stream") {
  int value = 1;
  int seen = 0;
  push({.reads = {a}, .role = StreamRole::copy_out, .work = [&] {
          stall.wait();
          seen = value;
        }});
  push({.reads = {a}, .role = StreamRole::side});
  if (GENERATE(false, true)) {
    push({.writes = {a}, .work = [&] { value = 2; }});
  } else {
    engine.push([&] { value = 2; }, {.writes = {a}});
  }
  give_it_a_chance();
  stall.open();
  engine.wait_all();
  CHECK(seen == 1);
  CHECK(value == 2);
}

TEST_CASE_METHOD(OnGpus, "a busy stream holds up no other") {
  bool ran = false;
  push({.writes = {a}, .work = [&] { stall.wait(); }});
  push({.writes = {b}, .role = StreamRole::copy_in, .work = [&] { ran = true; }});
  engine.wait(b);
  CHECK(ran);
  stall.open();
}

TEST_CASE_METHOD(OnGpus, "ready nodes are issued by priority") {
  Gate entered;
  push({.issued = [&] {
    entered.open();
    stall.wait();
  }});
  entered.wait();
  std::vector<int> order;
  for (const int priority : {1, 3, 2}) {
    push({.priority = priority, .work = [&order, priority] { order.push_back(priority); }});
  }
  stall.open();
  engine.wait_all();
  CHECK(order == std::vector{3, 2, 1});
}

TEST_CASE_METHOD(OnGpus,
                 "a launch that throws skips its dependants, and what it queued is still waited for") {
  int value = 0;
  bool dependant_ran = false;
  push({.writes = {a},
        .work =
            [&] {
              stall.wait();
              value = 1;
            },
        .issued = throw_boom});
  push({.reads = {a}, .writes = {b}, .issued = [&] { dependant_ran = true; }});
  CHECK_THROWS_WITH(engine.wait(b), ContainsSubstring("a kernel failed: boom"));
  engine.push([&] { value = 2; }, {.writes = {a}});
  give_it_a_chance();
  stall.open();
  engine.wait_all();
  CHECK(value == 2);
  CHECK_FALSE(dependant_ran);
}

TEST_CASE_METHOD(OnGpus, "a fault that is found late goes to the next wait, once") {
  push({.writes = {a}, .role = StreamRole::side, .work = [&] { stall.wait(); }, .verify = throw_boom});
  push({.reads = {a}, .writes = {b}, .issued = [&] { stall.open(); }});
  if (GENERATE(false, true)) {
    CHECK_THROWS_WITH(engine.wait(b), ContainsSubstring("a kernel failed: boom"));
  } else {
    CHECK_THROWS_WITH(engine.wait_all(), ContainsSubstring("a kernel failed: boom"));
  }
  CHECK_NOTHROW(engine.wait(b));
  CHECK_NOTHROW(engine.wait_all());
}

TEST_CASE_METHOD(OnGpus, "a failed stream makes waits throw, not hang") {
  push({.writes = {a}, .work = throw_boom});
  push({.reads = {a}, .writes = {b}});
  CHECK_THROWS_WITH(engine.wait(b), ContainsSubstring("boom"));
  push({.writes = {a}});
  CHECK_THROWS_WITH(engine.wait_all(), ContainsSubstring("boom"));
}

TEST_CASE_METHOD(OnGpus, "a GPU that does not exist is refused at the push") {
  CHECK(gpu_count() == SimulatedGpu::kDevices);
  CHECK_THROWS_WITH(push({.device = gpu(2)}), ContainsSubstring("cannot use gpu:2: this machine has 2 GPUs"));
  CHECK_THROWS_WITH(push({.device = gpu(-1)}), ContainsSubstring("cannot use gpu:-1"));
  CHECK_THROWS_AS(detail::install_gpu_backend(std::make_unique<SimulatedGpu>()), Error);
}

}  // namespace
}  // namespace sluice::testing::gpu_test
