// The gemm that cuBLASLt is asked for, worked out by the rules of a column-major GEMM.
#include <catch2/catch_test_macros.hpp>

#include "ops/matmul/matmul_cuda.h"
#include "tests/cuda/simulate.h"

namespace sluice::detail::cuda::matmul_test {
namespace {

Tensor multiplied(const ColumnMajorGemm& gemm, const Tensor& left, const Tensor& right, const Tensor& bias) {
  const auto at = [](const ColumnMajorMatrix& matrix, const Tensor& memory, std::int64_t row,
                     std::int64_t column) {
    return matrix.transposed ? memory[(row * matrix.rows) + column] : memory[(column * matrix.rows) + row];
  };
  const std::int64_t depth = gemm.left.transposed ? gemm.left.rows : gemm.left.columns;
  REQUIRE(depth == (gemm.right.transposed ? gemm.right.columns : gemm.right.rows));
  Tensor result = filled({gemm.result.columns * gemm.result.rows});
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const std::int64_t row = i % gemm.result.rows;
    result[i] = bias[row];
    for (std::int64_t k = 0; k < depth; ++k) {
      result[i] += at(gemm.left, left, row, k) * at(gemm.right, right, k, i / gemm.result.rows);
    }
  }
  return result;
}

TEST_CASE("the column-major gemm of the swapped operands is the row-major gemm") {
  constexpr std::int64_t kM = 3;
  constexpr std::int64_t kK = 5;
  constexpr std::int64_t kN = 7;
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      const Tensor a = noise(transpose_a ? Shape{kK, kM} : Shape{kM, kK});
      const Tensor b = noise(transpose_b ? Shape{kN, kK} : Shape{kK, kN});
      const Tensor bias = noise({kN});
      Tensor expected = filled({kM, kN});
      for (std::int64_t i = 0; i < expected.size(); ++i) {
        const std::int64_t m = i / kN;
        const std::int64_t n = i % kN;
        expected[i] = bias[n];
        for (std::int64_t k = 0; k < kK; ++k) {
          expected[i] +=
              a[transpose_a ? (k * kM) + m : (m * kK) + k] * b[transpose_b ? (n * kK) + k : (k * kN) + n];
        }
      }
      const auto gemm =
          column_major_gemm(Matmul(transpose_a, transpose_b), a.type.shape, b.type.shape, {kM, kN});
      check_close(multiplied(gemm, b, a, bias), expected, 1e-12);
    }
  }
}

TEST_CASE("the matmuls that a faulty algorithm of cuBLASLt gets wrong are known") {
  const auto gradient_of_weight = [](std::int64_t batch) {
    return column_major_gemm(Matmul(true, false), {batch, 64}, {batch, 32}, {64, 32});
  };
  CHECK(algorithm_66_miscomputes(gradient_of_weight(4097), DType::float16, 4));
  CHECK_FALSE(algorithm_66_miscomputes(gradient_of_weight(4097), DType::float16, 1));
  CHECK_FALSE(algorithm_66_miscomputes(gradient_of_weight(4096), DType::float16, 4));
  CHECK_FALSE(algorithm_66_miscomputes(gradient_of_weight(4101), DType::float16, 4));

  constexpr std::int64_t kLong = std::int64_t{1} << 29U;
  const auto wide = column_major_gemm(Matmul(false, true), {2, kLong}, {3, kLong}, {2, 3});
  CHECK(algorithm_66_miscomputes(wide, DType::float32, 1));
  CHECK_FALSE(algorithm_66_miscomputes(wide, DType::float16, 1));
}

TEST_CASE("algorithm 66 is refused on GPUs with Tensor Memory until cuBLASLt has the fix") {
  for (const int major : {10, 11}) {
    for (const std::size_t version : {120803, 120901, 130002, 130100})
      CHECK(algorithm_66_races(major, version));
    for (const std::size_t version : {120805, 120902, 130101, 130202, 130300})
      CHECK_FALSE(algorithm_66_races(major, version));
  }
  for (const int major : {8, 9, 12}) CHECK_FALSE(algorithm_66_races(major, 130100));
}

}  // namespace
}  // namespace sluice::detail::cuda::matmul_test
