// Checks that the ranks train one model, and makes their replicas equal.
#include <fmt/ranges.h>
#include <sluice/autograd.h>
#include <sluice/numerics.h>
#include <sluice/parallel/distribute.h>

#include <array>
#include <sstream>
#include <unordered_set>

#include "graph/parallel/data_parallel.h"
#include "graph/parallel/packing.h"
#include "ops/comm/communicate.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::parallel {
namespace {

using detail::OptimizerState;
using detail::require;

/// Collects arrays without duplicates, so that a tied array appears once.
class DistinctArrays {
 public:
  void add(const Array& array) {
    if (!seen_.insert(detail::data_of(array).storage.get()).second) return;
    (array.dtype() == DType::float32 ? floats : others).push_back(array);
  }

  std::vector<Array> floats;
  std::vector<Array> others;

 private:
  std::unordered_set<const detail::Storage*> seen_;
};

/// Returns a line for each thing that the ranks must agree on.
std::string describe(const nn::Module& model, const OptimizerState& optimizer,
                     const DistributeOptions& options) {
  std::string text;
  const auto add = [&](const char* kind, const std::string& name, const Array& value) {
    text += fmt::format("the {} {:?} of {} {}\n", kind, name, to_string(value.dtype()), value.shape());
  };
  for (const nn::Parameter& each : model.parameters()) add("parameter", each.name, each.value);
  for (const nn::Buffer& each : model.buffers()) add("buffer", each.name, each.value);
  for (const auto& slot : optimizer.slots())
    add(slot.is_sparse ? "sparse parameter" : "trained parameter", slot.name, slot.weight);
  const auto& [micro_batches, clip_norm, loss_scale, max_skipped_steps] = optimizer.options();
  text += fmt::format("{} micro-batch(es)\nclipping at {}\nthe loss scale {}\n", micro_batches, clip_norm,
                      loss_scale.has_value() ? fmt::to_string(*loss_scale) : "automatic");
  text += fmt::format("the learning rate {}\n", optimizer.rate());
  for (const auto& slot : optimizer.slots()) {
    text += fmt::format("the optimiser {} at {} times the rate for {:?}\n", optimizer.describe(slot),
                        slot.rate_factor, slot.name);
  }
  constexpr std::array kCodes = {"no", "1-bit", "2-bit", "float16", "bfloat16"};
  text += options.shard ? "a sharded optimiser\n" : "a whole optimiser\n";
  return text + fmt::format("the store {}\n{} compression\nbuckets of {} bytes {} overlap\n",
                            to_string(options.store),
                            kCodes.at(static_cast<std::size_t>(options.compression.type)),
                            options.bucket_bytes, options.overlap ? "with" : "without");
}

void require_same_models(const std::vector<std::string>& texts) {
  if (detail::all_equal(texts)) return;
  const auto [usual, odd] = detail::find_disagreement(texts);
  std::istringstream theirs(texts[usual]);
  std::istringstream its(texts[odd]);
  std::string expected;
  std::string found;
  while (std::getline(theirs, expected) && std::getline(its, found) && expected == found) {
  }
  require(false, "the ranks have different models or settings: rank {} has {} where rank {} has {}", odd,
          found, usual, expected);
}

void copy_from_first_rank(const nn::Module& model, const OptimizerState& optimizer,
                          const Communicator& world) {
  DistinctArrays state;
  for (const nn::Parameter& each : model.parameters()) state.add(each.value);
  for (const nn::Buffer& each : model.buffers()) state.add(each.value);
  for (const auto& slot : optimizer.slots()) {
    state.add(slot.weight);
    for (const Array& array : slot.state) state.add(array);
  }
  detail::change_packed(state.floats, [&](const Array& flat) { return broadcast(flat, world); });
  for (Array& array : state.others) array.assign(broadcast(array, world));
}

void require_bucketed(const OptimizerState& optimizer, const char* what) {
  for (const auto& slot : optimizer.slots()) {
    require(!detail::travels_alone(slot), "{} takes only dense float32 parameters, but {:?} is {}", what,
            slot.name, slot.is_sparse ? "sparse" : "float64");
  }
}

void check_shardable(const detail::Store& store, const OptimizerState& optimizer) {
  require(optimizer.is_elementwise(), "{} updates whole matrices, so it cannot be sharded", optimizer.name());
  require_bucketed(optimizer, "a sharded optimiser");
  require(!store.uses_servers(), "a sharded optimiser cannot use parameter servers");
  require(store.codec.kind == detail::Codec::Kind::none, "a sharded optimiser cannot compress its gradients");
}

void check_fit(const detail::Store& store, const OptimizerState& optimizer) {
  const optim::StepOptions& step = optimizer.options();
  require(!optimizer.needs_closure() || !store.communicates(),
          "{} decides each step on the host, where replicas could drift apart, so it cannot be distributed",
          optimizer.name());
  require(!store.is_async() || !numerics().deterministic,
          "dist_async applies gradients as they arrive, so it cannot be deterministic");
  require(step.loss_scale.value_or(1) == 1 || store.codec.is_summable(),
          "loss scaling cannot be combined with 1- or 2-bit compression, which hides an overflow");
  require(
      !store.is_async() || (step.clip_norm == 0 && step.loss_scale.value_or(1) == 1),
      "dist_async updates each bucket as it arrives, so it can neither clip by the norm nor scale the loss");
  if (!store.is_async()) return;
  require_bucketed(optimizer, "dist_async");
  require(optimizer.rule_for_servers().has_value(),
          "dist_async's servers run only Sgd, not {}; choose a synchronous store", optimizer.name());
  const OptimizerState::Slot& first = optimizer.slots()[0];
  for (const auto& slot : optimizer.slots()) {
    require(slot.rate_factor == first.rate_factor,
            "dist_async takes one learning rate, but {:?} has the factor {} and {:?} has {}", first.name,
            first.rate_factor, slot.name, slot.rate_factor);
  }
}

}  // namespace

void distribute(const nn::Module& model, optim::Optimizer& optimizer, const Communicator& world,
                const DistributeOptions& options, Where where) {
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  const NoGrad constant;
  detail::checked_call("distribute", where, [&] {
    OptimizerState& state = detail::OptimizerAccess::state(optimizer);
    require(detail::active_recorder() == nullptr, "call it outside the compiled function");
    require(state.shared == nullptr, "the optimiser has been distributed already");
    require(!state.used, "call it before the optimiser's first step");
    detail::Store store(options.store, world, options.compression);
    check_fit(store, state);
    if (options.shard) check_shardable(store, state);
    if (!store.communicates() && store.codec.kind == detail::Codec::Kind::none) return;

    if (world.size() > 1) {
      require_same_models(detail::gather_texts(describe(model, state, options), world, where));
      copy_from_first_rank(model, state, world);
    }
    std::vector<detail::TensorType> types;
    for (const auto& slot : state.slots())
      types.push_back(
          {.shape = detail::shape_in_bucket(slot), .dtype = DType::float32, .device = slot.weight.device()});
    state.ranks = store.ranks_per_update();
    if (!store.codec.is_summable()) store.codec = {.kind = store.codec.kind, .is_scaled = true};
    state.shared = std::make_unique<detail::DataParallelStep>(
        state, std::move(store), detail::plan_buckets(types, options.bucket_bytes, options.overlap),
        options.shard);
  });
}

void average_buffers(const nn::Module& model, const Communicator& world, Where where) {
  if (world.size() == 1) return;
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  const NoGrad constant;
  DistinctArrays buffers;
  for (const nn::Buffer& each : model.buffers()) buffers.add(each.value);
  detail::change_packed(buffers.floats,
                        [&](const Array& flat) { return all_reduce(flat, world, Reduce::mean); });
}

}  // namespace sluice::parallel
