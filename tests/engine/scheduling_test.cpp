// When and where host nodes run.
#include <algorithm>
#include <atomic>
#include <catch2/generators/catch_generators.hpp>
#include <memory>
#include <numeric>
#include <optional>
#include <ranges>
#include <vector>

#include "engine/scheduler/parallel.h"
#include "engine/scheduler/shared_loop.h"
#include "tests/engine/support.h"

namespace sluice::testing::scheduling_test {
namespace {

using detail::parallel_for;
using std::int64_t;

/// Pushes an asynchronous node, and returns its `Completion` once it has started.
Completion start_async(Engine& engine, const NodeOptions& options) {
  std::optional<Completion> completion;
  Gate started;
  engine.push_async(
      [&](Completion given) {
        completion = std::move(given);
        started.open();
      },
      options);
  started.wait();
  return std::move(*completion);
}

TEST_CASE("a stream of tiny nodes keeps its order and its limit, whenever the pusher stops to wait") {
  const int threads = GENERATE(1, 2, 3);
  constexpr int kLimit = 300;
  Engine engine({.threads = threads, .max_pending_nodes = kLimit});
  const Variable counter = engine.new_variable();
  std::atomic<int> done = 0;
  int out_of_order = 0;
  int furthest_ahead = 0;
  for (int i = 0; i < 60000; ++i) {
    engine.push([&, i] { out_of_order += done++ == i ? 0 : 1; },
                {.writes = {counter}, .priority = i % 5003 == 0 ? -1 : 0});
    furthest_ahead = std::max(furthest_ahead, i + 1 - done);
    if (i % 7001 != 7000) continue;
    i % 2 == 0 ? engine.wait(counter) : engine.wait_all();
    REQUIRE(done == i + 1);
  }
  engine.wait_all();
  CHECK(out_of_order == 0);
  CHECK(furthest_ahead <= kLimit);
}

TEST_CASE("work may own what can only be moved, and drops it when it ends") {
  Engine engine({.threads = 2});
  const auto watched = std::make_shared<int>(0);
  engine.push([owned = std::make_unique<std::shared_ptr<int>>(watched)] { **owned = 7; });
  engine.wait_all();
  CHECK(*watched == 7);
  CHECK(watched.use_count() == 1);
}

TEST_CASE("readers run together, on as many workers as were asked for") {
  const int threads = GENERATE(2, 8);
  Engine engine({.threads = threads});
  const Variable shared = engine.new_variable();
  Gate written;
  Gate together(threads);
  std::atomic<int> met = 0;
  int met_before_write = 0;
  occupy_worker(engine, written, {.writes = {shared}});
  for (int i = 0; i < threads; ++i) {
    engine.push(
        [&] {
          together.meet();
          ++met;
        },
        {.reads = {shared}});
  }
  engine.push([&] { met_before_write = met; }, {.writes = {shared}});
  written.open();
  engine.wait(shared);
  CHECK(engine.threads() == threads);
  CHECK(met_before_write == threads);
}

TEST_CASE("ready nodes run by priority, then in push order") {
  Engine engine({.threads = 1});
  Gate gate;
  occupy_worker(engine, gate);
  std::vector<int> order;
  int index = 0;
  for (const int priority : {0, 5, -1, 5, 0, 9}) {
    engine.push([&order, own = index++] { order.push_back(own); }, {.priority = priority});
  }
  gate.open();
  engine.wait_all();
  CHECK(order == std::vector{5, 1, 3, 0, 4, 2});
}

TEST_CASE("only a cheap node that is ready runs on the calling thread") {
  const bool cheap = GENERATE(false, true);
  const bool ready = GENERATE(false, true);
  Engine engine({.threads = 1});
  const Variable input = engine.new_variable();
  Gate gate;
  occupy_worker(engine, gate, ready ? NodeOptions{.reads = {input}} : NodeOptions{.writes = {input}});
  std::thread::id ran_on;
  engine.push([&] { ran_on = std::this_thread::get_id(); }, {.reads = {input}, .cheap = cheap});
  CHECK((ran_on != std::thread::id()) == (cheap && ready));
  gate.open();
  engine.wait_all();
  CHECK(ran_on != std::thread::id());
  CHECK((ran_on == std::this_thread::get_id()) == (cheap && ready));
}

TEST_CASE("a wait is for the variable's writes, not for its readers or other work") {
  Engine engine({.threads = 2});
  const Variable variable = engine.new_variable();
  int value = 0;
  Gate gate;
  engine.push([&] { value = 1; }, {.writes = {variable}});
  engine.push([&] { gate.wait(); }, {.reads = {variable}});
  engine.wait(variable);
  CHECK(value == 1);
  gate.open();
  engine.wait_all();
}

TEST_CASE("in serial mode a node has run when push returns, and so the next follows it") {
  Engine engine({.threads = 4, .serial = true});
  int count = 0;
  for (int i = 1; i <= 20; ++i) {
    engine.push([&] { ++count; }, {.priority = i});
    REQUIRE(count == i);
  }
}

TEST_CASE("the destructor finishes queued work, and the work that this pushes") {
  int count = 0;
  {
    Engine engine({.threads = 2, .serial = GENERATE(false, true), .max_pending_nodes = 2});
    const Variable counter = engine.new_variable();
    engine.push([&engine, &count, counter] {
      give_it_a_chance();
      for (int i = 0; i < 50; ++i) engine.push([&count] { ++count; }, {.writes = {counter}});
    });
  }
  CHECK(count == 50);
}

TEST_CASE("what a node captured is gone when a wait for it returns") {
  Engine engine({.threads = 2});
  const Variable variable = engine.new_variable();
  const auto captured = std::make_shared<int>();
  for (int i = 0; i < 100; ++i) {
    engine.push([captured] {}, {.writes = {variable}});
    engine.wait(variable);
    REQUIRE(captured.use_count() == 1);
  }
}

TEST_CASE("an asynchronous node holds its variables but no worker") {
  Engine engine({.threads = 1});
  const Variable slow = engine.new_variable();
  const Variable other = engine.new_variable();
  Completion completion = start_async(engine, {.writes = {slow}});
  int value = 0;
  int seen = 0;
  engine.push([&] { seen = value; }, {.reads = {slow}, .priority = 1});
  engine.push(do_nothing, {.writes = {other}});
  engine.wait(other);
  const std::jthread finisher([&] {
    value = 7;
    completion.finish();
  });
  engine.wait_all();
  CHECK(seen == 7);
}

TEST_CASE("a Completion ends its node once, with an error if it is failed or dropped") {
  Engine engine({.threads = 1});
  const Variable output = engine.new_variable();
  Completion completion = start_async(engine, {.writes = {output}, .name = "load"});
  SECTION("finished") {
    completion.finish();
    CHECK_NOTHROW(engine.wait(output));
    CHECK_THROWS_WITH(completion.finish(), ContainsSubstring("has been used"));
  }
  SECTION("failed") {
    completion.fail(std::make_exception_ptr(Error("no disk")));
    CHECK_THROWS_WITH(engine.wait(output), ContainsSubstring("load failed: no disk"));
  }
  SECTION("dropped") {
    std::make_optional(std::move(completion)).reset();
    CHECK_THROWS_WITH(engine.wait(output), ContainsSubstring("dropped without being used"));
  }
  SECTION("assigned over") {
    completion = start_async(engine, {});
    completion.finish();
    CHECK_THROWS_WITH(engine.wait(output), ContainsSubstring("dropped without being used"));
  }
}

TEST_CASE("a start that throws fails its node, whatever becomes of the Completion") {
  Engine engine({.threads = 1});
  const Variable output = engine.new_variable();
  const bool finishes = GENERATE(false, true);
  engine.push_async(
      [finishes](Completion completion) {
        if (finishes) completion.finish();
        throw_boom();
      },
      {.writes = {output}});
  CHECK_THROWS_WITH(engine.wait(output), ContainsSubstring("boom"));
}

TEST_CASE("what an asynchronous node captured may push as it is destroyed, even with the queue full") {
  Engine engine({.threads = 1, .max_pending_nodes = 1});
  bool cleaned = false;
  std::shared_ptr<void> resource(nullptr, [&](void*) { engine.push([&] { cleaned = true; }); });
  std::optional<Completion> completion;
  engine.push_async([&, held = std::move(resource)](Completion given) { completion = std::move(given); },
                    {.cheap = true});
  completion->finish();
  engine.wait_all();
  CHECK(cleaned);
}

TEST_CASE("push waits while too many nodes, or too many bytes, are pending") {
  const EngineOptions options = GENERATE(EngineOptions{.threads = 1, .max_pending_nodes = 4},
                                         EngineOptions{.threads = 1, .max_pending_bytes = 400});
  Engine engine(options);
  Gate gate;
  Gate filled;
  std::atomic<int> pushed = 0;
  std::jthread pusher([&] {
    for (int i = 0; i < 50; ++i) {
      engine.push([&] { gate.wait(); }, {.bytes = 100});
      if (++pushed == 4) filled.open();
    }
  });
  filled.wait();
  give_it_a_chance();
  CHECK(pushed == 4);
  gate.open();
  pusher.join();
  engine.wait_all();
  CHECK(pushed == 50);
}

TEST_CASE("a node larger than the limit still runs") {
  Engine engine({.threads = 1, .max_pending_nodes = 0, .max_pending_bytes = 10});
  int count = 0;
  for (int i = 0; i < 3; ++i) engine.push([&] { ++count; }, {.bytes = 1000});
  engine.wait_all();
  CHECK(count == 3);
}

TEST_CASE("push goes on when there is room for one node, though the rest wait for the pusher") {
  constexpr int kLimit = 32;
  Engine engine({.threads = 1, .max_pending_nodes = kLimit});
  Gate pushed_last;
  Gate first;
  occupy_worker(engine, first);
  for (int i = 1; i < kLimit; ++i) engine.push([&] { pushed_last.wait(); });
  const std::jthread opener([&] {
    give_it_a_chance();
    first.open();
  });
  bool ran = false;
  engine.push([&] { ran = true; });
  pushed_last.open();
  engine.wait_all();
  CHECK(ran);
}

TEST_CASE("parallel_for covers its range once") {
  Engine engine({.threads = GENERATE(1, 4, 64)});
  for (const int64_t count : {0, 1, 7, 1000, 1025, 70'001}) {
    for (const int64_t grain : {0, 1, 16, 1024, 5000}) {
      CAPTURE(count, grain);
      std::vector<int> visits(count);
      std::atomic<int> calls = 0;
      std::atomic<int> empty_calls = 0;
      const auto loop = [&] {
        parallel_for(count, grain, [&](int64_t begin, int64_t end) {
          ++(begin < end ? calls : empty_calls);
          for (int64_t i = begin; i < end; ++i) ++visits[i];
        });
      };
      loop();
      CHECK(calls == std::min<int64_t>(count, 1));  // not on a worker
      engine.push(loop);
      engine.wait_all();
      CHECK(std::ranges::count(visits, 2) == count);
      CHECK(empty_calls == 0);
      if (count <= grain) CHECK(calls <= 2);
    }
  }
}

TEST_CASE("parallel_for uses the idle workers, and a loop inside it is a plain call") {
  const int threads = GENERATE(4, 16, 64);
  Engine engine({.threads = threads});
  // In the second round the workers have gone to sleep.
  for (int round = 0; round < 2; ++round, give_it_a_chance()) {
    Gate together(threads);  // which takes that many real threads, however few cores there are
    std::atomic<int> inner_calls = 0;
    std::vector<int> workers(threads);
    engine.push([&] {
      parallel_for(threads, 1, [&](int64_t item, int64_t) {
        workers[item] = detail::thread_role().worker;
        together.meet();
        parallel_for(100, 1, [&](int64_t, int64_t) { ++inner_calls; });
      });
    });
    engine.wait_all();
    CHECK(inner_calls == threads);
    std::ranges::sort(workers);
    CHECK(std::ranges::equal(workers, std::views::iota(0, threads)));
  }
}

TEST_CASE("a worker takes its own share from the front, and steals from the back of the next") {
  std::vector<int64_t> order;
  const auto note = [](const void* context, int64_t begin, int64_t /*end*/) {
    (*static_cast<std::vector<int64_t>* const*>(context))->push_back(begin);
  };
  auto* const context = &order;
  detail::SharedLoop loop;
  REQUIRE(loop.try_reserve(3));
  CHECK_FALSE(loop.try_reserve(3));
  loop.open({{.count = 18, .grain = 2, .body = note, .context = static_cast<const void*>(&context)}, 3});
  CHECK(loop.help(1));
  CHECK_FALSE(loop.help(0));
  loop.close();
  CHECK(order == std::vector<int64_t>{6, 8, 10, 16, 14, 12, 4, 2, 0});
}

TEST_CASE("many nodes share their loops at once, and no worker is in two pieces") {
  constexpr int kNodes = 24;
  constexpr int kLoops = 100;
  const int threads = GENERATE(2, 16, 64);
  Engine engine({.threads = threads});
  std::vector<std::vector<int>> visits(kNodes);
  std::vector<int64_t> items_of_worker(threads);  // not atomic: a worker's number is its own
  for (int node = 0; node < kNodes; ++node) {
    visits[node].resize(2 + (node * node));
    engine.push([&, &mine = visits[node]] {
      for (int loop = 0; loop < kLoops; ++loop) {
        parallel_for(std::ssize(mine), 1, [&](int64_t begin, int64_t end) {
          const int worker = detail::thread_role().worker;
          const int64_t before = items_of_worker.at(worker);
          if ((begin + loop) % 64 == 0) std::this_thread::yield();
          for (int64_t i = begin; i < end; ++i) mine[i] += mine[i] == loop ? 1 : kLoops;
          items_of_worker[worker] = before + end - begin;
        });
      }
    });
  }
  engine.wait_all();
  int64_t items = 0;
  for (const std::vector<int>& each : visits) {
    CHECK(std::ranges::count(each, kLoops) == std::ssize(each));
    items += kLoops * std::ssize(each);
  }
  CHECK(std::reduce(items_of_worker.begin(), items_of_worker.end()) == items);
}

TEST_CASE("no node and no loop is lost to a worker that is just going to sleep") {
  Engine engine({.threads = 2});
  int met = 0;
  for (int pause = 0; pause < 600; pause += 2) {
    std::this_thread::sleep_for(std::chrono::microseconds(pause));
    engine.push([&] {
      std::this_thread::sleep_for(std::chrono::microseconds(pause));
      Gate together(2);
      parallel_for(2, 1, [&](int64_t, int64_t) { together.meet(); });
      ++met;
    });
    engine.wait_all();
  }
  CHECK(met == 300);
}

TEST_CASE("a worker that waits for its loop's helpers starts no other node") {
  Engine engine({.threads = 2});
  Gate together(3);
  Gate helper_may_end;
  std::atomic<bool> in_loop = true;
  std::thread::id owner;
  engine.push([&] {
    owner = std::this_thread::get_id();
    parallel_for(2, 1, [&](int64_t, int64_t) {
      together.meet();
      if (std::this_thread::get_id() != owner) helper_may_end.wait();
    });
    in_loop = false;
  });
  together.meet();
  bool nested = true;
  engine.push([&] { nested = std::this_thread::get_id() == owner && in_loop; });
  give_it_a_chance();
  helper_may_end.open();
  engine.wait_all();
  CHECK_FALSE(nested);
}

TEST_CASE("an exception in a helper's part of a loop fails the node") {
  Engine engine({.threads = 2});
  Gate together(2);
  engine.push([&] {
    const std::thread::id owner = std::this_thread::get_id();
    parallel_for(2, 1, [&](int64_t, int64_t) {
      together.meet();
      if (std::this_thread::get_id() != owner) throw_boom();
    });
  });
  CHECK_THROWS_WITH(engine.wait_all(), ContainsSubstring("boom"));

  std::atomic<int64_t> covered = 0;
  engine.push([&] { parallel_for(100, 1, [&](int64_t begin, int64_t end) { covered += end - begin; }); });
  engine.wait_all();
  CHECK(covered == 100);
}

}  // namespace
}  // namespace sluice::testing::scheduling_test
