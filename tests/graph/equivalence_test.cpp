// Random programs must do the same eagerly, compiled, under a memory budget and in a predictor.
// SLUICE_PROGRAMS sets how many are run, and SLUICE_FIRST_PROGRAM the first seed.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>

#include "tests/graph/program_generator.h"

namespace sluice::testing::equivalence_test {
namespace {

std::uint32_t setting(const char* name, std::uint32_t usual) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one
  return text == nullptr ? usual : static_cast<std::uint32_t>(std::stoul(text));
}

/// Infinities and NaN must be in the same places. The tolerance is relative to the largest value, or to 1.
bool are_close(const Floats& actual, const Floats& expected, double tolerance) {
  double largest = 1;
  for (const float value : expected)
    largest = std::isfinite(value) ? std::max<double>(largest, std::abs(value)) : largest;
  return std::ranges::equal(actual, expected, [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * largest;
  });
}

void require_same(const char* mode, const Outcome& actual, const Outcome& expected, double tolerance) {
  CAPTURE(mode, expected.log);
  REQUIRE(actual.arrays.size() == expected.arrays.size());
  for (std::size_t i = 0; i < actual.arrays.size(); ++i) {
    const Floats got = values(actual.arrays[i]);
    const Floats wanted = values(expected.arrays[i]);
    if (actual.arrays[i].shape() == expected.arrays[i].shape() && are_close(got, wanted, tolerance)) continue;
    CAPTURE(i, actual.arrays[i].shape(), expected.arrays[i].shape(), got, wanted);
    FAIL("an array differs");
  }
}

/// Also gives the largest arena of its plans.
Outcome run_compiled(std::uint32_t seed, const CompileOptions& options, std::size_t* arena = nullptr) {
  return run_random_program(seed, false, [&](const ProgramBody& body) -> ProgramBody {
    return [compiled = compile(body, options), arena](const Array& x, const Array& y) {
      std::vector<Array> results = compiled(x, y);
      if (arena != nullptr) *arena = std::max(*arena, compiled.memory_plan().arena);
      return results;
    };
  });
}

/// Empty if the budget cannot be met.
std::optional<Outcome> run_within(std::uint32_t seed, std::size_t budget) {
  try {
    return run_compiled(seed, {.memory_budget = budget});
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("budget") == std::string_view::npos) throw;
    return std::nullopt;
  }
}

ProgramBody as_predictor(const ProgramBody& body) {
  return [body, predictor = std::optional<Predictor>()](const Array& x, const Array& y) mutable {
    if (!predictor.has_value())
      predictor.emplace([body](const std::vector<Array>& in) { return body(in[0], in[1]); },
                        std::vector{x, y});
    return (*predictor)({x, y});
  };
}

ProgramBody without_gradients(const ProgramBody& body) {
  return [body](const Array& x, const Array& y) {
    const NoGrad constant;
    return body(x, y);
  };
}

TEST_CASE("random programs mean the same eager, compiled, budgeted and in a predictor") {
  // Fusion may round differently. A real GPU's libraries may, too, from one call to the next.
  constexpr double kFused = 1e-3;
  const double unfused = on_real_gpu() ? kFused : 0;
  const std::uint32_t first = setting("SLUICE_FIRST_PROGRAM", 0);
  const std::uint32_t count = setting("SLUICE_PROGRAMS", default_device().is_gpu() ? 60 : 600);
  std::uint32_t refused = 0;
  std::uint32_t budgeted = 0;
  for (std::uint32_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    require_same("predictor", run_random_program(seed, true, as_predictor),
                 run_random_program(seed, true, without_gradients), kFused);

    const Outcome plain = run_compiled(seed, {.fuse = false, .merge_nodes = seed % 2 == 0});
    if (plain.was_refused) {
      ++refused;
      continue;
    }
    const Outcome eager = run_random_program(seed, false, std::identity());
    REQUIRE(plain.log == eager.log);
    require_same("compiled without fusion", plain, eager, unfused);
    std::size_t arena = 0;
    const Outcome fused = run_compiled(seed, {}, &arena);
    require_same("compiled", fused, eager, kFused);
    if (const std::optional<Outcome> limited = arena < 2 ? std::nullopt : run_within(seed, arena - 1)) {
      require_same("budgeted", *limited, fused, unfused);
      ++budgeted;
    }
  }
  CAPTURE(refused, budgeted);
  CHECK(refused <= 1 + (count / 5));
  CHECK(budgeted >= count / 100);
}

}  // namespace
}  // namespace sluice::testing::equivalence_test
