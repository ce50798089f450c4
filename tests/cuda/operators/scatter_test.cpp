// The GPU's scatter of many indices, on the simulated grid, against the CPU's loop, bit for bit.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "ops/indexing/indexing.h"
#include "ops/kernel/kernel.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/arrays.h"

namespace sluice::testing::scatter_test {
namespace {

/// There are more than the plain kernel takes.
constexpr std::int64_t kIndices = 700;

TEST_CASE("a scatter of many indices gives the same bits on a GPU") {
  detail::cuda::use_simulated_grid();
  const std::int64_t outer = GENERATE(1, 2);
  const std::int64_t rows = GENERATE(2, 257);
  const Shape of_values{outer, kIndices, 3};
  const Shape of_indices = GENERATE(false, true) ? of_values : Shape{1, kIndices, 1};
  const DType dtype = GENERATE(DType::float32, DType::float16, DType::int64);
  CAPTURE(rows, to_string(of_values), to_string(of_indices), to_string(dtype));
  Generator draw(1);
  const Array table = astype(100 * draw.array({outer, rows, 3}), dtype);
  const Array terms = astype(100 * draw.array(of_values), dtype);
  const Array places =
      astype(floor(0.999 * static_cast<double>(rows) * draw.array(of_indices)), DType::int64);
  const auto results_on = [&](Device device) {
    const Array x = to_device(table, device);
    const Array indices = to_device(places, device);
    const Array given = to_device(terms, device);
    return values(
        stack({put_along_axis(x, indices, given, 1), add_along_axis(x, indices, given, 1),
               scatter_reduce(x, indices, given, 1, ScatterReduction::sum),
               scatter_reduce(x, indices, given, 1, ScatterReduction::min),
               scatter_reduce(x, indices, given, 1, ScatterReduction::max, {.include_self = false})}));
  };
  CHECK(results_on(gpu()) == results_on(cpu()));
}

TEST_CASE("a bad index among many is an error on a GPU") {
  detail::cuda::use_simulated_grid();
  const Array segments = arange(kIndices, {.device = gpu()});
  const Array terms = ones({kIndices, 2}, {.device = gpu()});
  CHECK_THROWS_WITH(values(segment_sum(terms, segments, kIndices - 1)),
                    Catch::Matchers::ContainsSubstring("the index 699 is outside"));
}

TEST_CASE("a scatter sorts many indices, unless its workspace is limited") {
  detail::cuda::use_simulated_grid();
  const auto workspace_for = [](std::int64_t count, std::size_t limit) {
    const std::vector<detail::TensorType> inputs{{{100, 4}, DType::float32, gpu()},
                                                 {{count}, DType::int64, gpu()},
                                                 {{count, 4}, DType::float32, gpu()}};
    const detail::Scatter op("scatter", detail::picking_from({100, 4}, 0, count, false), true);
    const detail::KernelRequest request{
        .inputs = inputs, .outputs = std::span(inputs).first(1), .device = gpu(), .workspace_limit = limit};
    return detail::prepare_kernel(op, request)->needs().workspace;
  };
  CHECK(workspace_for(kIndices, SIZE_MAX) > 0);
  CHECK(workspace_for(kIndices, 1000) == 0);
  CHECK(workspace_for(100, SIZE_MAX) == 0);
}

}  // namespace
}  // namespace sluice::testing::scatter_test
