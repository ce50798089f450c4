#include "graph/parallel/buckets.h"

#include <algorithm>
#include <map>

#include "ops/comm/flat.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail {
namespace {

// Sizes are in floats.
constexpr std::int64_t kKibibyte = 1024 / sizeof(float);
constexpr std::int64_t kMebibyte = 1024 * kKibibyte;
/// This limit keeps a transfer within MPI's 32-bit counts.
constexpr std::int64_t kLargestTransfer = 1024 * kMebibyte;

struct Limits {
  std::int64_t bucket = kLargestTransfer;
  /// The first layers' gradients come last, when no computation is left to overlap their transfer. So their
  /// bucket is small, and each later bucket may be twice as large.
  std::int64_t first_bucket = kLargestTransfer;
  /// Limits the gradients in a bucket: many small ones take long to compute, which delays the first.
  std::size_t gradients = SIZE_MAX;
  std::int64_t part = kLargestTransfer / 2;
};

Limits choose_limits(std::span<const TensorType> parameters, std::size_t bucket_bytes) {
  if (bucket_bytes > 0) {
    const auto size = static_cast<std::int64_t>(
        std::clamp<std::size_t>(bucket_bytes / sizeof(float), kFlatUnit, kLargestTransfer / 2));
    return {.bucket = size, .first_bucket = size, .part = size};
  }
  std::int64_t total = 0;
  for (const TensorType& type : parameters) total += flat_size(type.shape.size());
  const std::int64_t size = std::clamp(total / 12, 64 * kKibibyte, 25 * kMebibyte);
  return {.bucket = size,
          .first_bucket = size / 8,
          .gradients = std::max<std::size_t>(8, parameters.size() / 8),
          .part = std::max(size, kMebibyte)};
}

std::vector<Bucket> fill_buckets(std::span<const TensorType> parameters, const Limits& limits) {
  std::vector<Bucket> buckets;
  std::int64_t room = limits.first_bucket;
  for (std::size_t next = 0; next < parameters.size(); room = std::min(2 * room, limits.bucket)) {
    const std::size_t first = next;
    std::int64_t size = flat_size(parameters[next++].shape.size());
    for (; next < parameters.size() && next - first < limits.gradients; ++next) {
      const std::int64_t more = flat_size(parameters[next].shape.size());
      if (size + more > room || parameters[next].device != parameters[first].device) break;
      size += more;
    }
    buckets.push_back({.begin = first,
                       .end = next,
                       .parts = cut_evenly(size, size > 2 * limits.part ? limits.part : size)});
  }
  return buckets;
}

/// Orders the transfers. An unsplit bucket is sent as soon as it exists. The parts of a split bucket would
/// hold up the earlier layers, which the next forward pass needs first, so they only fill the gaps between
/// those layers; the rest go last, earliest layer first. The gaps are estimates: each gradient is assumed to
/// take the same time, and communication twice as long as the backward pass. If the link is faster, the parts
/// that go last still overlap the next forward pass.
std::vector<BucketTransfer> order_transits(const std::vector<Bucket>& buckets) {
  double total = 0;
  for (const Bucket& bucket : buckets)
    total += static_cast<double>(bucket.parts.back().begin + bucket.parts.back().count);
  const auto gradients = static_cast<double>(buckets.back().end);
  const auto ready_at = [&](std::size_t bucket) {
    return 1 - (static_cast<double>(buckets[bucket].begin) / gradients);
  };

  std::vector<BucketTransfer> order;
  std::map<std::size_t, std::size_t> next_part;
  double link_free = 0;
  for (std::size_t ready = buckets.size(); ready-- > 0;) {
    next_part[ready] = 0;
    link_free = std::max(link_free, ready_at(ready));
    do {
      auto& [bucket, part] = *next_part.begin();
      order.push_back({.bucket = bucket, .part = part, .after = ready});
      link_free += 2 * static_cast<double>(buckets[bucket].parts[part].count) / total;
      if (++part == buckets[bucket].parts.size()) next_part.erase(next_part.begin());
    } while (!next_part.empty() && (ready == 0 || link_free < ready_at(ready - 1)));
  }
  return order;
}

}  // namespace

std::vector<Range> cut_evenly(std::int64_t count, std::int64_t part) {
  if (count <= part) return {{.begin = 0, .count = count}};
  const std::int64_t pieces = divide_up(count, part);
  const std::int64_t size = flat_size(divide_up(count, pieces));
  std::vector<Range> parts;
  for (std::int64_t begin = 0; begin < count; begin += size)
    parts.push_back({begin, std::min(size, count - begin)});
  return parts;
}

BucketPlan plan_buckets(std::span<const TensorType> parameters, std::size_t bucket_bytes, bool overlap) {
  BucketPlan plan{
      .buckets = fill_buckets(parameters, overlap ? choose_limits(parameters, bucket_bytes) : Limits{}),
      .order = {}};
  plan.order = order_transits(plan.buckets);
  if (!overlap) {
    for (BucketTransfer& transit : plan.order) transit.after = 0;
  }
  return plan;
}

}  // namespace sluice::detail
