#include "io/train/feed.h"

#include <fmt/format.h>
#include <sluice/io/array_loader.h>
#include <sluice/ops/arrangement.h>

#include <memory>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::training {
namespace {

Batch batch_from(io::Batch loaded) {
  Batch batch{std::move(loaded.images), std::move(loaded.labels)};
  batch.filler = loaded.filler;
  return batch;
}

Batch batch_from(io::ArrayBatch loaded) {
  Batch batch(std::move(loaded.arrays));
  batch.filler = loaded.filler;
  return batch;
}

/// Returns a function that calls `function`, and keeps `owner` alive.
Feed::Function owning(Feed::Function function, std::shared_ptr<void> owner) {
  return [call = std::move(function), kept = std::move(owner)](std::int64_t epoch, std::int64_t index) {
    return call(epoch, index);
  };
}

}  // namespace

const Array& Batch::operator[](std::size_t index) const {
  sluice::detail::require(index < arrays.size(), "the batch has {} array(s), so there is no batch[{}]",
                          arrays.size(), index);
  return arrays[index];
}

Feed::Feed(std::int64_t batches_per_epoch, Function function, Where where)
    : batches_(batches_per_epoch), function_(std::move(function)) {
  if (batches_ < 0) throw Error(fmt::format("Feed: an epoch cannot have {} batches", batches_), where);
  if (!function_) throw Error("Feed: the function is empty", where);
}

Feed::Feed(io::Loader& loader)
    : batches_(loader.batches_per_epoch()),
      function_([&loader](std::int64_t epoch, std::int64_t index) {
        return batch_from(loader.batch(epoch, index));
      }),
      shards_(loader.options().shards) {
  if (loader.options().skip_bad_samples) skipped_ = [&loader] { return loader.skipped(); };
}

Feed::Feed(io::ArrayLoader& loader)
    : batches_(loader.batches_per_epoch()),
      function_([&loader](std::int64_t epoch, std::int64_t index) {
        return batch_from(loader.batch(epoch, index));
      }),
      shards_(loader.options().shards) {
  if (loader.options().skip_bad_samples) skipped_ = [&loader] { return loader.skipped(); };
}

Feed::Feed(io::Loader&& loader) {
  const auto owned = std::make_shared<io::Loader>(std::move(loader));
  *this = Feed(*owned);
  function_ = owning(function_, owned);
}

Feed::Feed(io::ArrayLoader&& loader) {
  const auto owned = std::make_shared<io::ArrayLoader>(std::move(loader));
  *this = Feed(*owned);
  function_ = owning(function_, owned);
}

Batch Feed::batch(std::int64_t epoch, std::int64_t index, Where where) const {
  if (epoch < 0 || index < 0 || index >= batches_) {
    throw Error(
        fmt::format("Feed: there is no batch {} of epoch {}: both count from 0, and an epoch has {} batches",
                    index, epoch, batches_),
        where);
  }
  return function_(epoch, index);
}

Feed batches(const std::vector<Array>& arrays, const BatchOptions& options, Where where) {
  return detail::FeedAccess::of_rows(arrays, options, where);
}

Feed full_batch(const std::vector<Array>& arrays, std::int64_t steps_per_epoch, Where where) {
  return {steps_per_epoch, [arrays](std::int64_t /*epoch*/, std::int64_t /*index*/) { return Batch(arrays); },
          where};
}

Feed steps(std::int64_t steps_per_epoch, Where where) { return full_batch({}, steps_per_epoch, where); }

namespace detail {

Feed FeedAccess::of_rows(const std::vector<Array>& arrays, const BatchOptions& options, Where where) {
  return sluice::detail::checked_call("batches", where, [&] {
    const auto for_rank = [rows = io::make_array_dataset(arrays), options](
                              const parallel::Communicator& world, bool trains) {
      sluice::detail::require(options.batch_size % world.size() == 0,
                              "a batch_size of {} does not divide among {} ranks", options.batch_size,
                              world.size());
      return Feed(io::ArrayLoader(
          rows, {.batch_size = options.batch_size / world.size(),
                 .shuffle = trains && options.shuffle,
                 .seed = options.seed,
                 .last_batch = trains && options.drop_last ? io::LastBatch::drop : io::LastBatch::smaller,
                 .shard = world.rank(),
                 .shards = world.size(),
                 .threads = 1}));
    };
    Feed feed = for_rank({}, true);
    feed.for_rank_ = for_rank;
    return feed;
  });
}

std::int64_t samples_of(const Batch& batch) {
  if (batch.samples.has_value()) return *batch.samples;
  return batch.arrays.empty() || batch[0].rank() == 0 ? 1 : batch[0].shape()[0];
}

double weight_of(const Batch& batch) { return batch.weight.value_or(static_cast<double>(samples_of(batch))); }

Batch without_filler(Batch batch) {
  if (batch.filler == 0) return batch;
  for (Array& array : batch.arrays) array = slice(array, 0, {.stop = -batch.filler});
  batch.filler = 0;
  return batch;
}

}  // namespace detail
}  // namespace sluice::training
