#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "graph/parallel/buckets.h"
#include "ops/comm/flat.h"
#include "tests/support/arrays.h"

namespace sluice::detail::buckets_test {
namespace {

std::vector<TensorType> of_sizes(const std::vector<std::int64_t>& sizes) {
  std::vector<TensorType> types;
  for (const std::int64_t size : sizes) types.push_back({.shape = {size}});
  return types;
}

TEST_CASE("a plan sends every element once, and nothing before it exists") {
  testing::Generator random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<TensorType> types(1 + random.below(60));
    for (TensorType& type : types) {
      type = {.shape = {random.below(std::int64_t{2} << random.below(24))},
              .device = cpu(random.below(20) == 0 ? 1 : 0)};
    }
    const BucketPlan plan = plan_buckets(types, round % 3 == 0 ? 1 << 18 : 0, round % 5 != 0);

    std::vector<std::int64_t> sent(plan.buckets.size());
    std::size_t ready = plan.buckets.size();
    for (const BucketTransfer& transit : plan.order) {
      REQUIRE(transit.after <= std::min(transit.bucket, ready));
      ready = transit.after;
      const Range part = plan.buckets[transit.bucket].parts[transit.part];
      REQUIRE((part.begin == sent[transit.bucket] && part.count % kFlatUnit == 0));
      sent[transit.bucket] += part.count;
    }
    std::size_t next = 0;
    for (std::size_t index = 0; index < plan.buckets.size(); ++index) {
      const Bucket& bucket = plan.buckets[index];
      REQUIRE(bucket.begin == next);
      for (; next < bucket.end; ++next) {
        REQUIRE(types[next].device == types[bucket.begin].device);
        sent[index] -= flat_size(types[next].shape.size());
      }
      REQUIRE(sent[index] == 0);
    }
    REQUIRE(next == types.size());
  }
}

TEST_CASE("a very large gradient is cut, and gives way to the layers before it") {
  std::vector<std::int64_t> sizes(32, 100'000);
  sizes.push_back(100'000'000);
  const BucketPlan plan = plan_buckets(of_sizes(sizes), 0, true);
  const std::size_t large = plan.buckets.size() - 1;
  CHECK(plan.buckets[large].parts.size() >= 12);
  CHECK(plan.order.front().bucket == large);
  CHECK(plan.order.back().bucket == large);
  for (const BucketTransfer& transit : plan.order)
    CHECK((transit.bucket == large || transit.after == transit.bucket));
}

TEST_CASE("parts that are left at the end go earliest layer first") {
  const BucketPlan plan = plan_buckets(of_sizes({1 << 22, 1 << 22, 1 << 26}), 1 << 20, true);
  const auto last = std::ranges::find(plan.order, 0U, &BucketTransfer::after);
  CHECK(std::ranges::is_sorted(last, plan.order.end(), {}, &BucketTransfer::bucket));
  CHECK(plan.order.back().bucket > 0);
}

}  // namespace
}  // namespace sluice::detail::buckets_test
