// Has cuDNN compile attention for a description of an H100. That shows that it accepts each call as the
// kernel describes it, but nothing about results or speed.
#include <dlfcn.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "ops/attention/plan_cuda.h"
#include "tests/support/h100.h"

namespace sluice::detail::cuda {
namespace {

struct Sizes {
  std::int64_t heads = 12;
  std::int64_t key_heads = 12;
  std::int64_t tokens = 1024;
  std::int64_t width = 64;
  DType dtype = DType::bfloat16;
};

/// Returns the workspace of the backward pass. The operands are slices of one projection.
std::size_t plan_both_passes(const Sizes& sizes, const ScoreRule& rule, bool deterministic = false) {
  REQUIRE(dlopen(SLUICE_IDLE_DRIVER, RTLD_NOW) != nullptr);
  std::vector<TensorType> inputs;
  std::vector<std::optional<Region>> views;
  const std::int64_t pitch = (sizes.heads + (2 * sizes.key_heads)) * sizes.width;
  for (const std::int64_t heads : {sizes.heads, sizes.key_heads, sizes.key_heads}) {
    Region view(Shape{16, heads, sizes.tokens, sizes.width});
    view.strides = {sizes.tokens * pitch, sizes.width, pitch, 1};
    inputs.push_back({view.shape, sizes.dtype, gpu()});
    views.emplace_back(view);
  }
  const auto plan = [&](const Op& op, std::span<const TensorType> outputs) {
    const AttentionCall call(op, {inputs, outputs, gpu(), {.deterministic = deterministic}, SIZE_MAX, views});
    REQUIRE(call.suits_library());
    REQUIRE(call.strided_inputs == slots(0, 1, 2));
    return AttentionPlan(call, testing::kH100).workspace();
  };
  const BlockedAttention forward(rule);
  const std::vector<TensorType> results = forward.infer(inputs);
  plan(forward, results);
  if (deterministic) plan(forward, std::span(results).first(1));
  inputs.insert(inputs.end(), {results[0], results[0], results[1]});
  const BlockedAttentionBackward backward(rule);
  return plan(backward, backward.infer(inputs));
}

TEST_CASE("cuDNN compiles GPT-2's attention, and needs little workspace unless it must be deterministic") {
  const std::size_t workspace = plan_both_passes({}, {0.125, 0});
  CHECK(workspace <= std::size_t{64} << 20U);
  CHECK(plan_both_passes({}, {0.125, 0}, true) > workspace);
}

TEST_CASE("it compiles grouped heads with a window, and float16 with no mask and an odd length") {
  CHECK_NOTHROW(plan_both_passes({.heads = 32, .key_heads = 8, .width = 128}, {0.1, 0, 300}));
  CHECK_NOTHROW(plan_both_passes({.tokens = 197, .dtype = DType::float16}, {0.1, {}}));
}

TEST_CASE("a call that it refuses is an error of one line") {
  using Catch::Matchers::ContainsSubstring;
  CHECK_THROWS_WITH(plan_both_passes({.width = 1024}, {0.1, 0}),
                    ContainsSubstring("cuDNN cannot plan attention") && !ContainsSubstring("\n"));
}

}  // namespace
}  // namespace sluice::detail::cuda
