#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <fstream>
#include <limits>

#include "ops/kernel/tuning.h"
#include "tests/support/scratch_cache.h"

namespace sluice::testing::tuning_test {
namespace {

namespace fs = std::filesystem;

struct Tuning : ScratchCache {
  std::optional<std::size_t> choose(const std::string& key = "a key") {
    timings = 0;
    return detail::fastest(key, std::array<std::string, 3>{"first", "second", "third"},
                           [&](std::size_t index) {
                             ++timings;
                             return seconds.at(index);
                           });
  }
  [[nodiscard]] fs::path only_file() const { return *fs::directory_iterator(folder / "tuning"); }

  std::array<double, 3> seconds{3, 1, 2};
  int timings = 0;
};

TEST_CASE_METHOD(Tuning, "the fastest is chosen, and then remembered for its key") {
  CHECK(choose() == 1);
  CHECK(timings == 3);
  seconds[0] = 0;
  CHECK(choose() == 1);
  CHECK(timings == 0);
  CHECK(choose("another key") == 0);
}

TEST_CASE_METHOD(Tuning, "compiled code is recalled only for its own key, and only if it is whole") {
  const std::string code("machine\0code\n", 13);
  CHECK_FALSE(detail::recall_code("a source").has_value());
  detail::remember_code("a source", code);
  CHECK(detail::recall_code("a source") == code);
  CHECK_FALSE(detail::recall_code("another source").has_value());
  const fs::path file = *fs::directory_iterator(folder / "kernels");
  fs::resize_file(file, fs::file_size(file) - 1);
  CHECK_FALSE(detail::recall_code("a source").has_value());
}

TEST_CASE_METHOD(Tuning, "a choice of version 1 is read") {
  const char* sample = std::getenv("SLUICE_TUNING_SAMPLE");  // NOLINT(concurrency-mt-unsafe)
  if (sample == nullptr) SKIP("SLUICE_TUNING_SAMPLE is not set");
  choose();
  fs::copy_file(sample, only_file(), fs::copy_options::overwrite_existing);
  CHECK(choose() == 2);
}

TEST_CASE_METHOD(Tuning, "a damaged choice is made again") {
  choose();
  std::ofstream(only_file()) << GENERATE(std::string(), "sluice tuning 1\na key\nthi",
                                         "sluice tuning 2\na key\nthird\n",
                                         "sluice tuning 1\na key\nfourth\n", std::string(100000, '\xff'));
  CHECK(choose() == 1);
  CHECK(timings == 3);
  choose();
  CHECK(timings == 0);
}

TEST_CASE_METHOD(Tuning, "a cache that cannot be written only costs the search") {
  std::ofstream(folder) << "a file where the folder should be";
  CHECK(choose() == 1);
  CHECK(choose() == 1);
  CHECK(timings == 3);
}

TEST_CASE_METHOD(Tuning, "a search that could not try everything is made again") {
  seconds[1] = std::numeric_limits<double>::quiet_NaN();
  CHECK(choose() == 2);
  seconds[1] = 1;
  CHECK(choose() == 1);
}

TEST_CASE_METHOD(Tuning, "there is no choice if nothing can run") {
  seconds.fill(std::numeric_limits<double>::infinity());
  CHECK_FALSE(choose().has_value());
}

}  // namespace
}  // namespace sluice::testing::tuning_test
