// Jobs under a real mpirun that must end, and say why.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>

#include <catch2/generators/catch_generators.hpp>

#include "tests/samples/support.h"

namespace sluice::training::testing::processes_test {
namespace {

constexpr int kTimedOut = 124;

Outcome run_job(int processes, const std::string& arguments) {
  const Scratch folder;
  return run(folder, fmt::format("timeout 60 '{}' -n {} '{}' {}", path_from("SLUICE_MPIRUN").string(),
                                 processes, path_from("SLUICE_TROUBLED_JOB").string(), arguments));
}

TEST_CASE("a job in trouble ends, with a message that names the rank") {
  using Row = std::tuple<const char*, const char*, const char*>;
  const auto [arguments, who, what] =
      GENERATE(Row("kill 2 0", "MPI rank 2 (pid ", "killed"), Row("kill 0 0", "MPI rank 0 (pid ", "killed"),
               Row("absent 1 0", "not every process has called launch", "within 15 s"),
               Row("stop 2 0", "MPI rank 2 (pid ", "silent for 3 s: it is stopped"),
               Row("stop 0 0", "MPI rank 0 (pid ", "silent for 3 s: it is stopped"),
               Row("stop-server 2 1", "MPI rank 2 (pid ", "silent for 3 s"),
               Row("sleep 1 0", "ends: MPI rank 1 (pid ", "waiting for 5 s"),
               Row("model 1 0", "rank 1 has the parameter \"weight\" of float32 (5, 4)", "different models"),
               Row("throw 2 0", "rank 2", "my own mistake"), Row("label 1 1", "rank 1", "cross_entropy"),
               Row("exit 1 0", "MPI rank 1", "has exited"),
               Row("return 0 0", "rank 0 is at the end of its work", "out of step"),
               Row("gpu-order 1 0", "rank 1 is at broadcast",
                   "rank 0 is at all_reduce (sum) of 64 float32 on its GPU"),
               Row("gpu-return 2 0", "rank 2 is at the end of its work", "out of step"),
               Row("gpu-kill 2 0", "MPI rank 2 (pid ", "killed"),
               Row("gpu-sleep 1 0", "ends: MPI rank 1 (pid ", "waiting for 5 s"));
  const Outcome outcome = run_job(3, arguments);
  CAPTURE(arguments, outcome.output, outcome.errors);
  CHECK(outcome.status != 0);
  CHECK(outcome.status != kTimedOut);
  CHECK(find_all(outcome.output, "(read .*)").empty());
  const Lines messages = find_all(outcome.errors, "(sluice: .*)");
  REQUIRE(!messages.empty());
  for (const std::string& message : messages) CHECK_THAT(message, Says(who, what));
}

TEST_CASE("without the trouble, that job on GPUs reads its result") {
  const Outcome outcome = run_job(3, "gpu-none 0 0");
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(find_all(outcome.output, "(read 64)").size() == 3);
}

TEST_CASE("a launch after the program has finalised MPI is an error") {
  const Outcome outcome = run_job(2, "finalize 0 0");
  CAPTURE(outcome.output, outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(find_all(outcome.output, "(launch: the program has called MPI_Finalize)").size() == 2);
}

TEST_CASE("the working processes of a host share out its cores") {
  cpu_set_t cores;
  REQUIRE(sched_getaffinity(0, sizeof cores, &cores) == 0);
  const Outcome outcome = run_job(3, "none 0 1");
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  const Lines threads = find_all(outcome.output, R"(threads (\d+))");
  REQUIRE(threads.size() == 2);
  for (const std::string& count : threads) CHECK(std::stoi(count) <= std::max(CPU_COUNT(&cores) / 2, 1));
}

}  // namespace
}  // namespace sluice::training::testing::processes_test
