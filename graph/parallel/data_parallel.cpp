#include "graph/parallel/data_parallel.h"

#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <algorithm>
#include <functional>
#include <map>

#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "graph/parallel/packing.h"
#include "graph/parallel/row_exchange.h"
#include "ops/comm/communicate.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using Kind = Collective::Kind;
using Slot = OptimizerState::Slot;
using Verb = Request::Verb;

template <typename Function>
auto for_bucket(const OptimizerState& optimizer, const Bucket& bucket, Function of_slot) {
  std::vector<std::decay_t<std::invoke_result_t<Function, const Slot&>>> results;
  for (std::size_t slot = bucket.begin; slot < bucket.end; ++slot)
    results.push_back(std::invoke(of_slot, optimizer.slots()[slot]));
  return results;
}

/// Returns a slot's momentum buffer under `dist_async`, where the optimiser is always `Sgd`.
Array velocity_of(const Slot& slot) { return slot.state.front(); }

}  // namespace

/// Runs one call of `minimize`. However the gradients arrive, the transfers are issued in the plan's order.
///
/// A non-finite value on one rank skips the step on all. Each rank checks its own gradients, as compression
/// might hide the value from the sum, and one small all-reduce after the backward pass shares the findings.
/// An update then needs only those and its own bucket, so late buckets can still overlap the next step.
class DataParallelStep::Pass {
 public:
  Pass(const DataParallelStep& step, OptimizerState& optimizer, const Array& loss)
      : step_(step),
        optimizer_(optimizer),
        own_loss_(optimizer.take_gate(loss)),
        updates_(optimizer, loss),
        gradients_(optimizer.slots().size()),
        uses_(optimizer.slots().size(), 1),
        has_lone_slots_(std::ranges::any_of(optimizer.slots(), travels_alone)),
        travelling_(step.routes_.size()),
        complete_from_(step.routes_.size()) {
    for (const Bucket& bucket : step.plan_.buckets) {
      missing_.push_back(std::ranges::count(for_bucket(optimizer, bucket, &Slot::is_frozen), false));
    }
  }

  void take(std::size_t slot, SlotGradient gradient) {
    if (!gradient.value.defined() || gradient.is_used.defined()) uses_[slot] = 0;
    if (gradient.is_used.defined()) device_uses_.emplace_back(slot, gradient.is_used);
    if (travels_alone(optimizer_.slots()[slot])) lone_gradients_[slot] = std::exchange(gradient, {});
    gradients_[slot] = gradient.value.defined() ? std::move(gradient.value) : idle_gradient(slot);
    --missing_[step_.bucket_of_[slot]];
    while (complete_from_ > 0 && missing_[complete_from_ - 1] == 0) depart(--complete_from_);

    const InBackground beside;
    // The findings' all-reduce has a fixed place too: before the transfers that wait for the last gradient.
    send_from(std::max<std::size_t>(complete_from_, 1));
    if (complete_from_ > 0) return;
    all_reduce_step_stats();
    send_from(0);
  }

  void finish() {
    const InBackground beside;
    optimizer_.knows_norm = needs_sums();
    if (!step_.shards_.empty()) return update_shards();
    reduce_lone_gradients();
    // A sum's last bit may depend on a host's cores, and replicas must not drift apart.
    if (needs_sums())
      updates_.decide(findings_, parallel::broadcast(sum(updates_.squares()), step_.store_.world));
    if (step_.store_.codec.kind != Codec::Kind::none) clear_residuals_if_skipped();
  }

 private:
  void reduce_lone_gradients() {
    const parallel::Communicator& world = step_.store_.world;
    std::vector<std::size_t> tables;
    std::vector<RowSparse> rows;
    for (const auto& [index, own] : lone_gradients_) {
      const Slot& slot = optimizer_.slots()[index];
      if (slot.is_sparse) {
        tables.push_back(index);
        rows.push_back(own.value.defined() ? RowSparse{own.rows, own.value} : padding_rows(slot.weight, 0));
      } else {
        hand_over(index,
                  parallel::all_reduce(own.value.defined() ? own.value : zeros_like(slot.weight), world));
      }
    }
    rows = all_gather_rows(std::move(rows), world);
    for (std::size_t i = 0; i < tables.size(); ++i)
      updates_.add(tables[i], {.value = rows[i].values, .is_used = is_used(tables[i]), .rows = rows[i].rows});
  }

  /// The first layers go first, since the next forward pass starts with them while the others still travel.
  void update_shards() {
    if (needs_sums()) {
      std::vector<Array> sums = travelling_;
      std::erase_if(sums, [](const Array& sum) { return !sum.defined(); });
      updates_.decide(findings_, summed(sum(squared_norms(sums, own_loss_.device()))));
    }
    const auto update = [&](std::size_t slot, const Array& weights, const Array& gradient) {
      updates_.add(slot, {.value = gradient, .is_used = is_used(slot), .weights = weights});
    };
    for (std::size_t bucket = 0; bucket < travelling_.size(); ++bucket) {
      if (const Array sums = std::exchange(travelling_[bucket], {}); sums.defined())
        step_.shards_[bucket].update_weights(optimizer_, sums, update);
    }
  }

  void send_from(std::size_t bucket) {
    const std::vector<BucketTransfer>& order = step_.plan_.order;
    for (; sent_ < order.size() && order[sent_].after >= bucket; ++sent_) send(order[sent_]);
  }

  /// Clears the residuals after a skipped step, as they hold part of its gradients, which may be huge.
  void clear_residuals_if_skipped() {
    PerDevice is_skipped(isnan(updates_.factor()));
    for (const Route& route : step_.routes_) {
      for (std::size_t part = 0; part < route.parts(); ++part) {
        Array residual = route.residual(part);
        residual.assign(where(is_skipped.on(residual.device()), 0, residual));
      }
    }
  }

  /// Returns the gradient of a parameter unused by this rank's loss. It cancels the servers' weight decay.
  [[nodiscard]] Array idle_gradient(std::size_t index) const {
    const Slot& slot = optimizer_.slots()[index];
    if (!step_.store_.is_async()) return zeros(shape_in_bucket(slot), {.device = slot.weight.device()});
    return slot.weight * (-slot.weight_decay / optimizer_.ranks);
  }

  [[nodiscard]] Array summed(const Array& own) const {
    const Store& store = step_.store_;
    if (store.ranks_per_update() == 1) return own;
    return communicate(store.rank, {.kind = Kind::all_reduce, .among = store.among()},
                       store.sums_on_host() ? to_device(own, cpu()) : own);
  }

  /// All-reduces the findings: whether each parameter was used, the loss, and each bucket's squared norm.
  void all_reduce_step_stats() {
    const Device device = own_loss_.device();
    Array uses = array(uses_, {std::ssize(uses_)}, device);
    for (const auto& [slot, is_used] : device_uses_) assign_slice(uses, {range_of(slot)}, is_used);
    std::vector parts{uses, reshape(own_loss_, {1})};
    for (const Array& square : squares_) parts.push_back(to_device(square, device));
    findings_ = summed(concatenate(parts));
    if (!needs_sums()) updates_.decide(findings_, findings_);
    for (auto& [slot, gradient] : std::exchange(early_, {})) hand_over(slot, std::move(gradient));
  }

  /// Returns whether the summed gradients decide the step. Finite gradients can overflow float16 in transit.
  [[nodiscard]] bool needs_sums() const {
    return updates_.scales() || has_lone_slots_ ||
           (step_.store_.codec.kind == Codec::Kind::float16 && !step_.store_.is_async());
  }

  static Slice range_of(std::size_t slot) {
    return {static_cast<std::int64_t>(slot), static_cast<std::int64_t>(slot) + 1};
  }

  void hand_over(std::size_t slot, Array gradient) {
    if (!findings_.defined()) return void(early_.emplace_back(slot, std::move(gradient)));
    updates_.add(slot, {.value = std::move(gradient), .is_used = is_used(slot)});
  }

  /// See `SlotGradient::is_used`.
  [[nodiscard]] Array is_used(std::size_t slot) const {
    return uses_[slot] != 0 ? Array() : reshape(slice(findings_, 0, range_of(slot)), {}) > 0;
  }

  void depart(std::size_t index) {
    const Bucket& bucket = step_.plan_.buckets[index];
    // A completely frozen bucket is not sent. In other buckets, zeros are sent for frozen parameters.
    if (std::none_of(gradients_.begin() + bucket.begin, gradients_.begin() + bucket.end,
                     std::mem_fn(&Array::defined)))
      return;
    for (std::size_t slot = bucket.begin; slot < bucket.end; ++slot) {
      if (!gradients_[slot].defined()) gradients_[slot] = idle_gradient(slot);
    }
    const auto first = std::make_move_iterator(gradients_.begin());
    std::vector<Array> own(first + bucket.begin, first + bucket.end);
    const bool is_sharded = !step_.shards_.empty();
    const Array flat = is_sharded ? step_.shards_[index].pack_padded(std::move(own)) : pack(std::move(own));
    const InBackground beside;
    squares_.push_back(squared_norms({&flat, 1}, flat.device()));
    travelling_[index] = is_sharded ? flat : step_.routes_[index].depart(flat);
  }

  void send(const BucketTransfer& transit) {
    const Route& route = step_.routes_[transit.bucket];
    const Bucket& bucket = step_.plan_.buckets[transit.bucket];
    const Slot& first = optimizer_.slots()[bucket.begin];
    const Array& flat = travelling_[transit.bucket];
    if (!flat.defined()) return;
    if (!step_.shards_.empty()) {
      if (transit.part == 0) travelling_[transit.bucket] = step_.shards_[transit.bucket].reduce_scatter(flat);
      return;
    }
    const bool is_last = transit.part + 1 == route.parts();
    if (step_.store_.is_async()) {
      // A bucket does not wait for the findings. The servers skip any update that would not be finite.
      if (!process_loss_.defined()) process_loss_ = summed(own_loss_);
      route.ask(Verb::push_pull, flat, transit.part,
                {.rule = *optimizer_.rule_for_servers(), .rate = first.rate, .gate = process_loss_});
      if (is_last) unpack_into(flat, for_bucket(optimizer_, bucket, &Slot::weight));
      return;
    }
    route.sum(flat, transit.part);
    if (!is_last) return;
    const std::vector<Array> sums =
        unpack(to_device(flat, first.weight.device()), for_bucket(optimizer_, bucket, shape_in_bucket));
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const Slot& slot = optimizer_.slots()[bucket.begin + i];
      if (!slot.is_frozen() && !travels_alone(slot)) hand_over(bucket.begin + i, sums[i]);
    }
  }

  const DataParallelStep& step_;
  OptimizerState& optimizer_;
  Array own_loss_;
  Array process_loss_;
  Array findings_;
  Updates updates_;
  // `gradients_` and `uses_` have one entry for each slot.
  std::vector<Array> gradients_;
  /// An entry is 1 if this rank's loss is known to use the slot's parameter.
  std::vector<float> uses_;
  std::vector<std::pair<std::size_t, Array>> device_uses_;
  /// Holds the summed gradients that have come back before the findings.
  std::vector<std::pair<std::size_t, Array>> early_;
  std::vector<Array> squares_;
  bool has_lone_slots_;
  /// Holds this rank's gradient for each slot that travels alone and is not frozen.
  std::map<std::size_t, SlotGradient> lone_gradients_;
  // The next two vectors have one entry for each bucket.
  std::vector<std::size_t> missing_;
  std::vector<Array> travelling_;
  /// The buckets from this index on are complete and have been packed for sending.
  std::size_t complete_from_;
  std::size_t sent_ = 0;
};

DataParallelStep::DataParallelStep(OptimizerState& optimizer, Store store, BucketPlan plan, bool is_sharded)
    : store_(std::move(store)), plan_(std::move(plan)) {
  for (const Bucket& bucket : plan_.buckets) {
    bucket_of_.resize(bucket.end, routes_.size());
    const std::size_t index = routes_.size();
    routes_.emplace_back(store_, optimizer.slots()[bucket.begin].weight.device(), bucket.parts);
    if (is_sharded) shards_.emplace_back(optimizer, store_, bucket);
    if (!store_.is_async()) continue;
    ask(Verb::set_weights, index, for_bucket(optimizer, bucket, &Slot::weight));
    ask(Verb::set_decay, index, for_bucket(optimizer, bucket, [](const Slot& slot) {
          return full(slot.weight.shape(), slot.weight_decay, {.device = slot.weight.device()});
        }));
  }
  if (store_.is_async()) meet(store_.rank, Kind::barrier);
}

Array DataParallelStep::ask(Verb verb, std::size_t bucket, std::vector<Array> values) const {
  const Route& route = routes_[bucket];
  Array flat = route.depart(pack(std::move(values)));
  for (std::size_t part = 0; part < route.parts(); ++part) route.ask(verb, flat, part);
  return flat;
}

std::vector<nn::Buffer> DataParallelStep::residuals(const OptimizerState& optimizer) const {
  std::vector<nn::Buffer> all;
  for (std::size_t bucket = 0; bucket < routes_.size(); ++bucket) {
    const std::string& first = optimizer.slots()[plan_.buckets[bucket].begin].name;
    for (std::size_t part = 0; part < routes_[bucket].parts(); ++part) {
      const Array& residual = routes_[bucket].residual(part);
      if (residual.defined())
        all.push_back({.name = fmt::format("residual/{}/{}", first, part), .value = residual});
    }
  }
  return all;
}

// Between the barriers no gradient is in flight, so the weights and the velocities are consistent.
void DataParallelStep::fetch_state(const OptimizerState& optimizer) const {
  if (!store_.is_async()) return;
  meet(store_.rank, Kind::barrier);
  for (std::size_t bucket = 0; bucket < routes_.size(); ++bucket) {
    const std::vector<Array> weights = for_bucket(optimizer, plan_.buckets[bucket], &Slot::weight);
    const std::vector<Array> velocities = for_bucket(optimizer, plan_.buckets[bucket], velocity_of);
    unpack_into(ask(Verb::pull, bucket, weights), weights);
    unpack_into(ask(Verb::pull_velocity, bucket, velocities), velocities);
  }
  meet(store_.rank, Kind::barrier);
}

void DataParallelStep::publish_state(const OptimizerState& optimizer) const {
  if (!store_.is_async()) return;
  meet(store_.rank, Kind::barrier);
  for (std::size_t bucket = 0; bucket < routes_.size(); ++bucket) {
    ask(Verb::set_weights, bucket, for_bucket(optimizer, plan_.buckets[bucket], &Slot::weight));
    ask(Verb::set_velocity, bucket, for_bucket(optimizer, plan_.buckets[bucket], velocity_of));
  }
  meet(store_.rank, Kind::barrier);
}

std::vector<std::vector<Array>> DataParallelStep::whole_state(const OptimizerState& optimizer) const {
  std::vector<std::vector<Array>> states;
  for (const BucketShard& shard : shards_) shard.gather_state(optimizer, states);
  return states;
}

void DataParallelStep::minimize(OptimizerState& optimizer, const Objective& objective, Where where) {
  const Array& loss = objective.loss;
  require(!optimizer.scales(loss) || (store_.codec.is_summable() && !store_.is_async()),
          "float16 needs loss scaling, which dist_async and 1- or 2-bit compression cannot do; use bfloat16");
  for (const Slot& slot : optimizer.slots()) {
    require(!store_.is_async() || !slot.is_frozen(),
            "dist_async's servers update every parameter, but {:?} is frozen; leave it out of the optimiser",
            slot.name);
  }
  // Batching the pushes lets the gradients be placed in their buckets before they are computed, and keeps
  // back-pressure from separating a gradient from its reduction.
  const PushBatch together(default_scheduler());
  Pass pass(*this, optimizer, loss);
  optimizer.backward(
      objective, [&](std::size_t slot, SlotGradient gradient) { pass.take(slot, std::move(gradient)); },
      where);
  const NoGrad constant;
  const Attribution attribution(where);
  pass.finish();
}

}  // namespace sluice::detail
