// Builds each program in samples/api as a user would, and holds it to what its comment says.
#include <fmt/format.h>

#include <catch2/matchers/catch_matchers_vector.hpp>

#include "tests/samples/support.h"

namespace sluice::training::testing::api_test {
namespace {

using Catch::Matchers::Approx;

/// Runs a shell command in which pkg-config finds Sluice and nothing else, and returns its output.
Lines with_pkg_config(const std::string& command) {
  const Scratch folder;
  const Outcome outcome =
      run(folder, fmt::format("unset LD_LIBRARY_PATH PKG_CONFIG_LIBDIR; export PKG_CONFIG_PATH='{}'; {}",
                              path_from("SLUICE_PKG_CONFIG_PATH").string(), command));
  CAPTURE(command, outcome.errors);
  REQUIRE(outcome.status == 0);
  CHECK(outcome.errors.empty());
  return outcome.output;
}

Lines build_and_run(const std::string& name) {
  // eval honours the backslashes that pkg-config puts before spaces.
  return with_pkg_config(
      fmt::format(R"sh(eval "${{CXX:-c++}} -Wall '{}' $(pkg-config --cflags --libs sluice)" && ./a.out)sh",
                  (path_from("SLUICE_API_SAMPLES") / name).string()));
}

std::vector<double> numbers(const Lines& lines) {
  std::vector<double> values;
  for (const std::string& text : find_all(lines, R"((-?\d+\.?\d*(e[-+]\d+)?))"))
    values.push_back(std::stod(text));
  return values;
}

TEST_CASE("pkg-config names none of the private dependencies") {
  const Lines flags = with_pkg_config("pkg-config --print-requires-private sluice; pkg-config --libs sluice");
  CHECK(flags.size() == 1);
  CHECK(find_all(flags, R"((?:^| )-l(\S+))") == Lines{"sluice"});
}

TEST_CASE("api/engine.cpp prints 12, then the error and the line that pushed it") {
  const Lines output = build_and_run("engine.cpp");
  REQUIRE(output.size() == 2);
  CHECK(output[0] == "12");
  CHECK_THAT(output[1], Says("load", "no data", "engine.cpp:22"));
}

TEST_CASE("api/eager.cpp finds the weights and the bias") {
  const Lines output = build_and_run("eager.cpp");
  CHECK_THAT(numbers(output), Approx<double>({2, -1, 0.5, 4}).margin(0.01));
}

TEST_CASE("api/graph.cpp finds the weights, and prints the memory plan") {
  Lines output = build_and_run("graph.cpp");
  REQUIRE(output.size() > 1);
  CHECK_THAT(output.back(), Says("arena"));
  output.pop_back();
  CHECK_THAT(numbers(output), Approx<double>({2, -1, 0.5}).margin(0.01));
}

TEST_CASE("api/indexing.cpp prints what NumPy would") {
  CHECK(build_and_run("indexing.cpp") == Lines{"390 ", "390 ", "2 2 7 ", "10 11 ", "1 2 3 4 "});
}

TEST_CASE("api/science.cpp prints a solution, its gradient, a trace and a spectrum") {
  if (!std::filesystem::exists(path_from("SLUICE_PKG_CONFIG_PATH") / "../libsluice_science.so"))
    SKIP("the module for linear algebra is not built");
  CHECK(build_and_run("science.cpp") == Lines{"0.8 1.4 ", "0.4 0.2 ", "5 ", "10 0 -2 2 -2 0 "});
}

TEST_CASE("api/train.cpp ends with a loss below 0.15") {
  const std::vector<double> printed = numbers(build_and_run("train.cpp"));
  REQUIRE(printed.size() == 1);
  CHECK(printed[0] > 0);
  CHECK(printed[0] < 0.15);
}

}  // namespace
}  // namespace sluice::training::testing::api_test
