// Exit and fork, seen from outside the process.
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "tests/engine/support.h"

namespace sluice::testing::process_test {
namespace {

/// What the program prints on both streams, then its exit status unless that is 0.
std::string output_of(const std::string& mode) {
  if (std::getenv("SLUICE_ENGINE_PROCESS") == nullptr) {  // NOLINT(concurrency-mt-unsafe)
    FAIL("SLUICE_ENGINE_PROCESS must name the program engine_process");
  }
  // ThreadSanitizer would sleep for a second at each exit, and LeakSanitizer miss a forked child's threads.
  const std::string command =
      std::string(mode == "fork" ? "LSAN_OPTIONS=detect_leaks=0 " : "") +
      R"(TSAN_OPTIONS="$TSAN_OPTIONS atexit_sleep_ms=0" exec "$SLUICE_ENGINE_PROCESS" 2>&1 )" + mode;
  std::FILE* pipe = popen(command.c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  std::array<char, 256> line{};
  while (std::fgets(line.data(), line.size(), pipe) != nullptr) output += line.data();
  const int status = pclose(pipe);
  if (WIFSIGNALED(status)) return output + "signal " + std::to_string(WTERMSIG(status));
  return status == 0 ? output : output + "status " + std::to_string(WEXITSTATUS(status));
}

TEST_CASE("returning from main finishes queued work before the statics it uses are destroyed") {
  for (int run = 0; run < 200; ++run) REQUIRE(output_of("return") == "counted 100\n");
}

TEST_CASE("exit on another thread finishes queued work") {
  CHECK(output_of("exit-on-thread") == "work ran\n");
}

TEST_CASE("exit inside a node does not wait for that node") {
  CHECK(output_of("exit-in-node") == "status 3");
}

TEST_CASE("work that a static's destructor pushes is finished") {
  CHECK(output_of("push-late") == "late work ran\n");
}

TEST_CASE("a failure that no wait has thrown is printed at exit, once") {
  const std::string output = output_of("unnoticed");
  CHECK(output.starts_with("sluice: nothing waited for this error: lonely failed: boom (at "));
  CHECK(output.find('\n') == output.size() - 1);
  CHECK(output_of("noticed").empty());
}

TEST_CASE("a wait that makes no progress says which node waits for which") {
  CHECK_THAT(output_of("stall"),
             Catch::Matchers::Matches(R"(sluice: no node has ended in 0.2 s of waiting for a value:
  node 0, download \(at .*process.cpp:\d+\), waits for its Completion
  node 1, decode \(at .*\), waits for node 0
  node 2, listen \(at .*\), is running
  node 3, spare \(at .*\), is ready, and waits for a worker
)"));
}

TEST_CASE("a forked child gets clear errors and exits, and the parent goes on") {
  for (int run = 0; run < 10; ++run) {
    REQUIRE(output_of("fork") ==
            "push refused\nwait refused\nwait_all refused\nfinish refused\nEngine refused\n"
            "allocate refused\nparent ran\n");
  }
}

TEST_CASE("a child forked before the engine starts can use it") {
  CHECK(output_of("fork-first") == "child ran\n");
}

}  // namespace
}  // namespace sluice::testing::process_test
