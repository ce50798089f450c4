#pragma once

#include <sluice/array.h>
#include <sluice/optim.h>
#include <sluice/parallel/communicator.h>
#include <sluice/parallel/store.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sluice::parallel {

/// Implements MXNet's key-value store, for float32 arrays. Every rank makes one and calls it in the same
/// order, except that under `dist_async` only the ranks of one process need agree after `init`. No call
/// but `row_sparse_push` blocks, and all but `init` and `set_optimizer` can be compiled. Copies refer to the
/// same store, which one thread may use at a time.
///
/// Of the work that is ready, that of higher `priority` runs first. Transfers between ranks keep the
/// order of the calls. A push or a pull throws unless its key has been initialised, and its arrays have that
/// key's shape.
class KVStore {
 public:
  /// A key is a number or a string. 3 and "3" are the same key.
  class Key {
   public:
    // NOLINTBEGIN(google-explicit-constructor)
    Key(int number) : name_(std::to_string(number)) {}
    Key(const char* text) : name_(text) {}
    Key(std::string text) : name_(std::move(text)) {}
    // NOLINTEND(google-explicit-constructor)

   private:
    friend class KVStore;
    std::string name_;
  };

  /// Throws if the job cannot support this type of store, such as `nccl` without GPUs.
  explicit KVStore(StoreType type = StoreType::local, const Communicator& world = {},
                   const Compression& compression = {}, Where where = Where::current());

  /// Initialises a key with the value from rank 0. Call it once for each key.
  void init(const Key& key, const Array& value, Where where = Where::current());
  /// Sums the values, which may be on any devices, and those of the other ranks. The sum replaces
  /// the stored value or, if there is an optimiser, is its gradient.
  void push(const Key& key, const std::vector<Array>& values, int priority = 0,
            Where where = Where::current());
  /// Writes the stored value into each of `outs`.
  void pull(const Key& key, const std::vector<Array>& outs, int priority = 0, Where where = Where::current());
  /// Pushes and then pulls. If `outs` is empty, the result is written into `values`.
  void pushpull(const Key& key, const std::vector<Array>& values, const std::vector<Array>& outs = {},
                int priority = 0, Where where = Where::current());

  /// Works like `push`, for values that are row-sparse. The optimiser is lazy: it updates only the rows that
  /// some rank has pushed. Rows are never compressed. Ranks may push different numbers of them, so the call
  /// waits until all have told theirs, except in a graph that is traced once, where the numbers must be
  /// equal. The servers of `dist_async` update every row, so there it throws if the optimiser has momentum or
  /// weight decay.
  void row_sparse_push(const Key& key, const std::vector<optim::Gradient>& values, int priority = 0,
                       Where where = Where::current());
  /// Returns some rows of the stored value, as `take(stored, row_ids)` would, on the device of `row_ids`.
  /// They are integers from 0, of any shape, and may repeat. Only those rows are copied, except that
  /// `dist_async` fetches the whole value from its servers.
  [[nodiscard]] Array row_sparse_pull(const Key& key, const Array& row_ids, int priority = 0,
                                      Where where = Where::current());
  /// Writes those rows into `out`, which has the key's shape, and leaves its other rows as they are.
  void row_sparse_pull(const Key& key, const Array& out, const Array& row_ids, int priority = 0,
                       Where where = Where::current());

  /// Sets the optimiser, which `dist_async` requires. Call it again to change the settings; the velocities
  /// are kept. A compiled function follows a new learning rate, but keeps the other settings as traced.
  void set_optimizer(const optim::SgdOptions& options, Where where = Where::current());

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace sluice::parallel
