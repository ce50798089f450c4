// Supplies `training::fit` with batches: from a loader, from arrays in memory, or from a function.
#pragma once

#include <sluice/array.h>
#include <sluice/parallel/communicator.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sluice::io {
class ArrayLoader;
class Loader;
}  // namespace sluice::io

namespace sluice::training {

namespace detail {
struct FeedAccess;
}  // namespace detail

/// Holds the arrays of one step, in the order in which the feed gives them, such as inputs and then targets.
struct Batch {
  /// Makes a batch of any number of arrays, as in `Batch{x, y}`. It may have none.
  Batch() = default;
  Batch(std::initializer_list<Array> list) : arrays(list) {}
  explicit Batch(std::vector<Array> list) : arrays(std::move(list)) {}

  /// Returns one of the arrays, counted from 0. Throws if the batch has too few.
  const Array& operator[](std::size_t index) const;

  /// Holds the arrays, which need not have one shape or even one number of rows.
  std::vector<Array> arrays;
  /// Counts the samples, for the speed. The default is the first array's number of rows, or 1 if it has none.
  std::optional<std::int64_t> samples;
  /// Weights this batch's loss in an epoch's mean. The default is `samples`. If the loss is a mean over
  /// tokens and their number varies, give that number.
  std::optional<double> weight;
  /// Says that this many rows at the end of every array only repeat other samples. Validation cuts them off.
  std::int64_t filler = 0;
};

/// A feed is a number of batches per epoch, and a way to get any batch of any epoch. That random access is
/// what lets a run resume in the middle of an epoch. Copies share their loader or function.
class Feed {
 public:
  /// Returns batch `index` of an epoch. Both count from 0.
  using Function = std::function<Batch(std::int64_t epoch, std::int64_t index)>;

  /// Makes an undefined feed, which stands for no data.
  Feed() = default;
  /// Calls `function` once for each step, outside the compiled step. It may draw from Sluice's random
  /// numbers, whose state is in every checkpoint. Each rank must return its own part of the data.
  Feed(std::int64_t batches_per_epoch, Function function, Where where = Where::current());

  // NOLINTBEGIN(google-explicit-constructor): a loader is passed where a feed is wanted.
  /// A `Loader` gives the batches {images, labels}, and an `ArrayLoader` an array for each field. A named
  /// loader must outlive the feed, and a temporary one is moved in. With several ranks, set its `shard` and
  /// `shards`.
  Feed(io::Loader& loader);
  Feed(io::Loader&& loader);
  Feed(io::ArrayLoader& loader);
  Feed(io::ArrayLoader&& loader);
  // NOLINTEND(google-explicit-constructor)

  /// Returns whether the feed was given any source of data.
  [[nodiscard]] bool defined() const { return function_ != nullptr; }
  /// Returns the number of steps in an epoch, which a schedule may need.
  [[nodiscard]] std::int64_t batches_per_epoch() const { return batches_; }
  /// Returns a batch. Throws if there is no such batch.
  [[nodiscard]] Batch batch(std::int64_t epoch, std::int64_t index, Where where = Where::current()) const;

 private:
  friend struct detail::FeedAccess;

  std::int64_t batches_ = 0;
  Function function_;
  /// If this is set, it returns the feed that one rank uses for training or for validation.
  std::function<Feed(const parallel::Communicator& world, bool trains)> for_rank_;
  /// A loader tells its number of shards, and the bad samples that it has replaced.
  int shards_ = 0;
  std::function<std::vector<std::string>()> skipped_;
};

/// Says how `batches` cuts arrays.
struct BatchOptions {
  /// Counts the rows of a step over all ranks, whose number must divide it.
  int batch_size = 32;
  /// Takes the rows in a new order in each epoch. Validation never shuffles.
  bool shuffle = true;
  /// Decides the order, together with the epoch.
  std::uint64_t seed = 0;
  /// Leaves out an epoch's last batch if it is smaller than the others. Validation never does.
  bool drop_last = false;
};

/// Cuts arrays that have equally many rows into batches, which arrive on the default device. It waits for the
/// values and copies them to the host. All ranks pass the same arrays, and `fit` gives each its share of a
/// batch.
Feed batches(const std::vector<Array>& arrays, const BatchOptions& options = {},
             Where where = Where::current());

/// Gives the same arrays, whole, at every step. An epoch is the unit of logging, validating and saving, so
/// make it many steps if they are quick.
Feed full_batch(const std::vector<Array>& arrays, std::int64_t steps_per_epoch = 1,
                Where where = Where::current());

/// Gives empty batches, for a loss that captures its data or draws it with `rand` and its kin.
Feed steps(std::int64_t steps_per_epoch, Where where = Where::current());

}  // namespace sluice::training
