// Ends, or forks, with work in flight, in the way that its argument names. process_test.cpp runs it.
#include <sluice/engine.h>
#include <sluice/memory.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/scheduler/parallel.h"
#include "memory/pool.h"

namespace {

using namespace sluice;

/// A static that queued work uses. It says how much of that had run when it was destroyed.
struct Counter {
  ~Counter() { std::printf("counted %d\n", counts.back()); }

  void queue_work() {
    const auto add_one = [this](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) ++counts[i];
    };
    for (int i = 0; i < 100; ++i) {
      default_engine().push([=, this] { detail::parallel_for(std::ssize(counts), 64, add_one); },
                            {.reads = {variable}, .writes = {variable}});
    }
  }

  std::vector<int> counts = std::vector<int>(256);
  Variable variable = default_engine().new_variable();
};

/// Older than the engine, so it is destroyed after the engine's own exit handler has run.
struct LatePusher {
  ~LatePusher() {
    if (!armed) return;
    default_engine().push([] {
      usleep(20'000);
      std::puts("late work ran");
    });
  }
  bool armed = false;
} late_pusher;

void say_if_refused(const char* name, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (std::string(error.what()).find("forked") != std::string::npos) std::printf("%s refused\n", name);
  }
}

int fork_with_work_in_flight() {
  Engine& engine = default_engine();
  const Variable variable = engine.new_variable();
  std::optional<Completion> completion;
  engine.push_async([&](Completion given) { completion = std::move(given); },
                    {.writes = {variable}, .cheap = true});
  engine.push([] { std::puts("parent ran"); }, {.reads = {variable}});
  // The worker keeps taking a pool's lock, but does not allocate: a sanitizer's malloc may not survive a
  // fork.
  static std::atomic<int> rounds = 0;
  static std::atomic<bool> forked = false;
  engine.push([] {
    for (; !forked; ++rounds) memory_usage();
  });
  while (rounds == 0) std::this_thread::yield();

  const pid_t child = fork();
  if (child == 0) {
    say_if_refused("push", [&] { engine.push([] {}); });
    say_if_refused("wait", [&] { engine.wait(variable); });
    say_if_refused("wait_all", [&] { engine.wait_all(); });
    say_if_refused("finish", [&] { completion->finish(); });
    say_if_refused("Engine", [] { const Engine another; });
    say_if_refused("allocate", [] { detail::pool_of(cpu()).allocate(1); });
    return 0;
  }
  forked = true;
  int status = 1;
  waitpid(child, &status, 0);
  completion->finish();
  engine.wait_all();
  return status == 0 ? 0 : 1;
}

int fork_before_the_start() {
  const pid_t child = fork();
  if (child == 0) {
    default_engine().push([] { std::puts("child ran"); });
    return 0;
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}

/// Each kind of node that a wait can be stuck behind. The report itself ends the stall.
int stall() {
  std::array<int, 2> ends{};
  const int terminal = dup(STDERR_FILENO);
  if (pipe(ends.data()) != 0 || dup2(ends[1], STDERR_FILENO) < 0) return 1;
  Engine engine({.threads = 1, .stall_seconds = 0.2});
  const Variable data = engine.new_variable();
  std::optional<Completion> completion;
  std::atomic<bool> has_started = false;
  engine.push_async([&](Completion given) { completion = std::move(given); },
                    {.writes = {data}, .name = "download", .cheap = true});
  engine.push([] {}, {.reads = {data}, .name = "decode"});
  engine.push(
      [&] {
        has_started = true;
        std::array<char, 4096> report{};
        if (read(ends[0], report.data(), report.size() - 1) > 0) std::fputs(report.data(), stdout);
        completion->finish();
      },
      {.name = "listen"});
  while (!has_started) std::this_thread::yield();
  engine.push([] {}, {.name = "spare"});
  engine.wait(data);
  return dup2(terminal, STDERR_FILENO) < 0 ? 1 : 0;
}

void fail_a_node() {
  default_engine().push([] { throw Error("boom"); }, {.name = "lonely"});
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  configure_default_engine({.threads = mode == "fork" ? 1 : 3});
  if (mode == "fork") return fork_with_work_in_flight();
  if (mode == "stall") return stall();
  if (mode == "fork-first") return fork_before_the_start();
  if (mode == "return") {
    static Counter counter;
    counter.queue_work();
  } else if (mode == "exit-on-thread") {
    default_engine().push([] {
      usleep(20'000);
      std::puts("work ran");
    });
    std::thread([] { std::exit(0); }).join();  // NOLINT(concurrency-mt-unsafe)
  } else if (mode == "exit-in-node") {
    default_engine().push([] { std::exit(3); });  // NOLINT(concurrency-mt-unsafe)
    wait_all();
  } else if (mode == "push-late") {
    wait_all();
    late_pusher.armed = true;
  } else if (mode == "unnoticed") {
    fail_a_node();
  } else if (mode == "noticed") {
    fail_a_node();
    say_if_refused("wait_all", [] { wait_all(); });
  } else {
    return 2;
  }
  return 0;
}
