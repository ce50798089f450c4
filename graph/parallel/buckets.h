// Which gradients travel together, and when: a pure function of their sizes, so the same on every rank.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/comm/codec.h"
#include "ops/core/tensor_type.h"

namespace sluice::detail {

/// Neighbouring parameters of one device, whose gradients share a flat buffer.
struct Bucket {
  std::size_t begin;
  std::size_t end;
  /// They cover the buffer. Only a bucket of one very large gradient has several.
  std::vector<Range> parts{};
};

struct Transit {
  std::size_t bucket;
  std::size_t part;
  /// It starts once the gradients of this bucket, and of all after it, exist.
  std::size_t after;
};

struct BucketPlan {
  /// In the parameters' order, which is taken for that of the forward pass.
  std::vector<Bucket> buckets;
  /// Every part once, in the order in which they are sent.
  std::vector<Transit> order;
};

/// With 0 for `bucket_bytes` the size follows from the model's. Without `overlap` the buckets are as
/// few as can be, and all wait for the last gradient.
BucketPlan plan_buckets(std::span<const TensorType> parameters, std::size_t bucket_bytes, bool overlap);

/// Cuts a flat buffer into equal parts of about `part` floats.
std::vector<Range> cut_evenly(std::int64_t count, std::int64_t part);

}  // namespace sluice::detail
