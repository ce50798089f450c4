#include "graph/parallel/shards.h"

#include <sluice/ops.h>

#include <algorithm>

#include <array>
#include "graph/parallel/packing.h"
#include "ops/comm/communicate.h"
#include "ops/comm/flat.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail {

BucketShard::BucketShard(OptimizerState& optimizer, Store store, const Bucket& bucket)
    : store_(std::move(store)),
      first_slot_(bucket.begin),
      device_(optimizer.slots()[bucket.begin].weight.device()) {
  std::int64_t size = 0;
  for (std::size_t slot = bucket.begin; slot < bucket.end; ++slot) {
    const Shape& shape = shapes_.emplace_back(optimizer.slots()[slot].weight.shape());
    size += flat_size(ranges_.emplace_back(Range{size, shape.size()}).count);
  }
  shard_size_ = flat_size(divide_up(std::max<std::int64_t>(size, 1), store_.world.size()));
  for (std::size_t slot = bucket.begin; const auto& [begin, count] : ranges_) {
    const auto boundary = [&, start = begin, most = count](int rank) {
      return std::clamp<std::int64_t>((rank * shard_size_) - start, 0, most);
    };
    const std::int64_t first = boundary(store_.world.rank());
    const std::int64_t end = boundary(store_.world.rank() + 1);
    if (end > first) owned_.push_back(slot);
    optimizer.keep_piece(slot++, first, end - first);
  }
}

Array BucketShard::collective(Collective::Kind kind, const Array& x, int root) const {
  const Array result =
      communicate(store_.rank, {.kind = kind, .root = root}, store_.sums_on_host() ? to_device(x, cpu()) : x);
  return to_device(result, device_);
}

Array BucketShard::packed_to(std::int64_t size, std::vector<Array> arrays) const {
  for (const Array& array : arrays) size -= flat_size(array.size());
  if (size > 0) arrays.push_back(zeros({size}, {.device = device_}));
  return pack(std::move(arrays));
}

Array BucketShard::pack_padded(std::vector<Array> gradients) const {
  return packed_to(shard_size_ * store_.world.size(), std::move(gradients));
}

Array BucketShard::reduce_scatter(const Array& flat) const {
  return collective(Collective::Kind::reduce_scatter, flat);
}

Array BucketShard::all_gather(std::vector<Array> pieces) const {
  return collective(Collective::Kind::all_gather, packed_to(shard_size_, std::move(pieces)));
}

void BucketShard::update_weights(
    const OptimizerState& optimizer, const Array& sums,
    const std::function<void(std::size_t, const Array&, const Array&)>& update) const {
  std::vector<Array> pieces;
  std::vector<Shape> shapes;
  for (const std::size_t index : owned_) {
    const OptimizerState::Slot& slot = optimizer.slots()[index];
    shapes.push_back(pieces.emplace_back(slot.piece_of(slot.weight)).shape());
  }
  const std::vector<Array> gradients = owned_.empty() ? pieces : unpack(sums, std::move(shapes));
  for (std::size_t i = 0; i < owned_.size(); ++i) {
    if (!optimizer.slots()[owned_[i]].is_frozen()) update(owned_[i], pieces[i], gradients[i]);
  }
  std::vector<Array> weights;
  for (const OptimizerState::Slot& slot : std::span(optimizer.slots()).subspan(first_slot_, shapes_.size()))
    weights.push_back(slot.is_frozen() ? Array() : slot.weight);
  apply_into(std::make_shared<const UnpackFlat>(shapes_), std::array{all_gather(std::move(pieces))}, weights,
             Where::current());
}

void BucketShard::gather_state(const OptimizerState& optimizer,
                               std::vector<std::vector<Array>>& states) const {
  const std::span slots = std::span(optimizer.slots()).subspan(first_slot_, shapes_.size());
  states.resize(first_slot_ + slots.size());
  for (std::size_t part = 0; part < slots[0].state.size(); ++part) {
    if (!optimizer.is_per_element(part)) {
      // Only the ranks that have a piece of the slot keep this up to date.
      for (std::size_t i = 0; i < slots.size(); ++i) {
        const auto owner = static_cast<int>(ranges_[i].count > 0 ? ranges_[i].begin / shard_size_ : 0);
        states[first_slot_ + i].push_back(
            collective(Collective::Kind::broadcast, slots[i].state[part], owner));
      }
      continue;
    }
    std::vector<Array> pieces;
    for (const std::size_t slot : owned_) pieces.push_back(optimizer.slots()[slot].state[part]);
    const Array flat = all_gather(std::move(pieces));
    const std::vector<Array> whole =
        store_.world.rank() == 0 ? unpack(to_device(flat, cpu()), shapes_) : std::vector<Array>();
    for (std::size_t i = 0; i < slots.size(); ++i)
      states[first_slot_ + i].push_back(whole.empty() ? broadcast_to(zeros({}, {.device = cpu()}), shapes_[i])
                                                      : whole[i]);
  }
}

}  // namespace sluice::detail
