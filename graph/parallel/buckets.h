// Plans the gradient buckets and their transfer order from sizes alone, so all ranks get the same plan.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/comm/codec.h"
#include "ops/core/tensor_type.h"

namespace sluice::detail {

/// Groups neighbouring parameters of one device, whose gradients share a flat buffer.
struct Bucket {
  std::size_t begin;
  std::size_t end;
  /// The parts cover the buffer. Only a bucket of one very large gradient has several parts.
  std::vector<Range> parts{};
};

struct BucketTransfer {
  std::size_t bucket;
  std::size_t part;
  /// The transfer starts once the gradients of this bucket, and of all later buckets, exist.
  std::size_t after;
};

struct BucketPlan {
  /// The buckets follow the parameters' order, which is assumed to be the order of the forward pass.
  std::vector<Bucket> buckets;
  /// Lists every part once, in the order in which the parts are sent.
  std::vector<BucketTransfer> order;
};

/// If `bucket_bytes` is 0, the bucket size follows from the model's size. Without `overlap` there are as few
/// buckets as possible, and all wait for the last gradient.
BucketPlan plan_buckets(std::span<const TensorType> parameters, std::size_t bucket_bytes, bool overlap);

/// Cuts a flat buffer into equal parts of about `part` floats.
std::vector<Range> cut_evenly(std::int64_t count, std::int64_t part);

}  // namespace sluice::detail
