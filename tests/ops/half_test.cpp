// Operators on 16-bit floats, against the same operators on float32.
#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "ops/kernel/half.h"
#include "tests/ops/cases/cases.h"
#include "tests/support/arrays.h"

namespace sluice::testing::half_test {
namespace {

TEST_CASE("astype rounds every float near a 16-bit value to the nearest") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  const auto encode = dtype == DType::float16 ? detail::to_float16 : detail::to_bfloat16;
  const auto decode = dtype == DType::float16 ? detail::from_float16 : detail::from_bfloat16;
  Floats given{65520, 65519.996F, 1e30F};
  for (std::uint32_t code = 0; code < 0xffff; ++code) {
    const float tie = (decode(code) / 2) + (decode(code + 1) / 2);
    given.insert(given.end(), {decode(code), tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
  }
  const Floats rounded = values(astype(astype(array(given, {std::ssize(given)}), dtype), DType::float32));
  int wrong = 0;
  for (std::size_t i = 0; i < given.size(); ++i) {
    wrong += (std::isnan(given[i]) ? std::isnan(rounded[i]) : rounded[i] == decode(encode(given[i]))) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("each operator gives on 16-bit floats what it gives on their float32 values", "[table]") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  for (const Case& row : GENERATE(&arithmetic_cases, &arrangement_cases, &layer_cases)()) {
    if (row.name == "astype int64" || row.name.starts_with("in_top_k") || row.name.ends_with("whole range"))
      continue;  // their results do not fit 16 bits
    const Inputs& inputs = row.calls[row.calls.size() / 2];
    CAPTURE(row.name, dtype);
    Generator random(2);
    std::vector<Array> narrow;
    std::vector<Array> wide;
    for (const Input& input : inputs) {
      Floats drawn(input.shape.size());
      for (float& value : drawn) value = static_cast<float>(random.uniform(input.low, input.high));
      Array x = array(drawn, input.shape);
      const bool is_whole = input.kind == Input::Kind::integer || input.kind == Input::Kind::whole;
      const bool is_statistic = row.name.starts_with("batch_norm") && input.shape.rank() == 1;
      if (is_whole)
        x = astype(astype(x, DType::int64), input.kind == Input::Kind::whole ? DType::float32 : DType::int64);
      narrow.push_back(is_whole || is_statistic ? x : astype(x, dtype));
      wide.push_back(copy(astype(narrow.back(), x.dtype())));
    }
    CHECK(relative_error(row.actual(narrow), row.actual(wide)) < (dtype == DType::float16 ? 3e-3 : 2e-2));
  }
}

TEST_CASE("two floating types meet in float32, and a write in place keeps its target's") {
  Array half = full({3}, 1.5, {.dtype = DType::float16});
  CHECK((half * half + 1).dtype() == DType::float16);
  CHECK((half + ones({3})).dtype() == DType::float32);
  CHECK((half + ones({3}, {.dtype = DType::bfloat16})).dtype() == DType::float32);
  CHECK(values(matmul(reshape(half, {1, 3}), ones({3, 1}))) == Floats{4.5});
  half += full({3}, 2048);
  CHECK(half.dtype() == DType::float16);
  CHECK(half.to_vector<std::int64_t>() == std::vector<std::int64_t>(3, 2050));
}

}  // namespace
}  // namespace sluice::testing::half_test
