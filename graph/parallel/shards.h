// Splits each gradient bucket evenly among the ranks, as in stage 2 of ZeRO. A rank sums only its own shard
// of the gradients, keeps the optimiser's state for that shard, updates those weights, and sends them to the
// rest.
#pragma once

#include <vector>

#include "graph/optim/optimizer.h"
#include "graph/parallel/buckets.h"
#include "graph/parallel/route.h"

namespace sluice::detail {

class BucketShard {
 public:
  /// Also cuts the state of the bucket's slots down to this rank's pieces.
  BucketShard(OptimizerState& optimizer, Store store, const Bucket& bucket);

  /// Packs the bucket's gradients into a flat buffer that divides among the ranks.
  [[nodiscard]] Array pack_padded(std::vector<Array> gradients) const;
  /// Returns this rank's shard of the buffer's sum over the ranks.
  [[nodiscard]] Array reduce_scatter(const Array& flat) const;
  /// Calls `update(slot, weights, gradients)` for each of this rank's pieces, and then gives every rank all
  /// the bucket's new weights.
  void update_weights(const OptimizerState& optimizer, const Array& sums,
                      const std::function<void(std::size_t, const Array&, const Array&)>& update) const;
  /// Appends each slot's state as it would be without sharding. See `SharedStep::whole_state`.
  void gather_state(const OptimizerState& optimizer, std::vector<std::vector<Array>>& states) const;

 private:
  [[nodiscard]] Array collective(Collective::Kind kind, const Array& x, int root = 0) const;
  /// Returns the whole bucket, given each rank's pieces in order.
  [[nodiscard]] Array all_gather(std::vector<Array> pieces) const;
  [[nodiscard]] Array packed_to(std::int64_t size, std::vector<Array> arrays) const;

  Store store_;
  std::size_t first_slot_;
  Device device_;
  /// These give each slot's shape, and its place in the flat buffer.
  std::vector<Shape> shapes_;
  std::vector<Range> ranges_;
  std::int64_t shard_size_;
  /// Lists the slots of which this rank has a piece.
  std::vector<std::size_t> owned_;
};

}  // namespace sluice::detail
