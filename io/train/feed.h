#pragma once

#include <sluice/train/feed.h>

#include <string>
#include <vector>

namespace sluice::training::detail {

struct FeedAccess {
  /// Returns the feed that this rank takes its batches from.
  static Feed for_rank(const Feed& feed, const parallel::Communicator& world, bool trains) {
    return feed.for_rank_ ? feed.for_rank_(world, trains) : feed;
  }
  static Feed of_rows(const std::vector<Array>& arrays, const BatchOptions& options, Where where);
  /// Returns a loader's number of shards, and 0 for any other feed.
  static int shards(const Feed& feed) { return feed.shards_; }
  static std::vector<std::string> skipped(const Feed& feed) {
    return feed.skipped_ ? feed.skipped_() : std::vector<std::string>();
  }
};

/// These resolve the defaults of `Batch::samples` and `Batch::weight`.
std::int64_t samples_of(const Batch& batch);
double weight_of(const Batch& batch);

/// Cuts off the rows that are filler.
Batch without_filler(Batch batch);

}  // namespace sluice::training::detail
