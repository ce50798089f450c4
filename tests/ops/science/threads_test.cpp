#include <sched.h>

#include <filesystem>
#include <iterator>

#include "tests/ops/science/support.h"

namespace sluice::testing::threads_test {
namespace {

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

int usable_cores() {
  cpu_set_t cores{};
  REQUIRE(sched_getaffinity(0, sizeof cores, &cores) == 0);
  return CPU_COUNT(&cores);
}

// It is hidden, as it needs a process of its own in which the module has not been loaded.
TEST_CASE("OpenBLAS starts no threads, and its loader gets its cores back", "[.][loading]") {
  const Array a = eye(300) + 1;
  a.wait();
  const std::ptrdiff_t threads = thread_count();
  const int cores = usable_cores();
  if (cores == 1) SKIP("OpenBLAS starts no threads on one core anyway");
  const Science loaded;
  CHECK(gap(matmul(a, linalg::inv(a)), eye(300)) < 1e-3);
  CHECK(thread_count() == threads);
  CHECK(usable_cores() == cores);
}

}  // namespace
}  // namespace sluice::testing::threads_test
