// The code that a GPU runs around every program, on fibers. It must give the bits of the simulated grid,
// which is what the other tests check the kernels on.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <vector>

#include "tests/cuda/fibers.h"
// CUDA's built-in functions must be declared first.
#include "ops/cuda/block.cuh"
#include "ops/cuda/fold.h"

namespace sluice::detail::cuda::block_test {
namespace {

/// Takes each output's sum from all of its terms. The sum is rounded differently in any other order, and its
/// two words must stay together in a shuffle.
struct Centre {
  struct Value {
    float sum;
    int count;
  };

  std::int64_t length;
  float* values;

  [[nodiscard]] Value gather(std::int64_t output, const Terms& terms) const {
    Value total{};
    terms.visit([&](std::int64_t term) { return values[(output * length) + term]; },
                [&](std::int64_t /*term*/, float value) { total = merge(total, {value, 1}); });
    return total;
  }
  static Value merge(Value a, Value b) { return {a.sum + b.sum, a.count + b.count}; }
  void finish(std::int64_t /*output*/, const Value& /*total*/) const {}
  void spread(std::int64_t output, const Value& total, const Terms& terms) const {
    terms.visit([&](std::int64_t term) { return values[(output * length) + term]; },
                [&](std::int64_t term, float value) {
                  values[(output * length) + term] = value - (total.sum / static_cast<float>(total.count));
                });
  }
};

TEST_CASE("shuffles and barriers give the bits of the simulated grid, on a grid of any size") {
  const auto [outputs, terms] =
      GENERATE(std::pair{5, 3}, std::pair{70, 49}, std::pair{3, 9001}, std::pair{9, 700});
  const bool across = GENERATE(false, true);
  CAPTURE(outputs, terms, across);
  const Tiling tiling =
      plan_tiling({.outputs = outputs, .terms = terms, .across_outputs = across, .max_parts = 3});
  const std::int64_t blocks = tiling.tiles * tiling.parts;
  const auto centred_by = [&, length = terms](const auto& launch) {
    std::vector<float> values(tiling.outputs * length);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = 1 / static_cast<float>(1 + (i % 101));
    std::vector<Centre::Value> partials(tiling.parts * tiling.outputs);
    const bool is_whole = tiling.parts == 1;
    launch(Fold<Centre>{{length, values.data()},
                        tiling,
                        is_whole ? FoldStage::whole : FoldStage::split,
                        is_whole ? 1 : 2,
                        blocks,
                        partials.data()});
    return values;
  };
  const std::vector<float> expected =
      centred_by([&](const auto& program) { SimulatedStream(Order::ascending).launch(blocks, program); });
  for (const auto& [order, resident] :
       {std::pair{Order::ascending, blocks}, {Order::descending, divide_up(blocks, 2)}}) {
    const bool agrees = expected == centred_by([order, resident](const Fold<Centre>& program) {
                          FiberGrid::launch(resident, order, [&] { run_stages(program); });
                        });
    CHECK(agrees);
  }
}

}  // namespace
}  // namespace sluice::detail::cuda::block_test
