#include "ops/linalg/linalg.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "ops/kernel/kernel.h"
#include "tests/cuda/stand_ins.h"

namespace sluice::detail::cuda::linalg_test {
namespace {

TEST_CASE("a GPU refuses an SVD that is too large for cuSOLVER") {
  use_simulated_grid();
  const Factorize op("svd", Factorization::svd, Vectors::thin);
  const std::vector<TensorType> inputs{{{19000, 20000}, DType::float32, gpu()}};
  const std::vector<TensorType> outputs = op.infer(inputs);
  CHECK_THROWS_WITH(prepare_kernel(op, {inputs, outputs, gpu()}),
                    Catch::Matchers::ContainsSubstring("up to order 18900, but this has order 19000"));
}

}  // namespace
}  // namespace sluice::detail::cuda::linalg_test
