#include <sluice/autograd.h>
#include <sluice/ops.h>
#include <sluice/parallel/kvstore.h>

#include <algorithm>
#include <map>
#include <optional>

#include "graph/optim/optimizer.h"
#include "graph/parallel/buckets.h"
#include "graph/parallel/packing.h"
#include "graph/parallel/route.h"
#include "graph/parallel/row_exchange.h"
#include "ops/comm/communicate.h"
#include "ops/comm/flat.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"
#include "ops/optimizer/sgd.h"

namespace sluice::parallel {
namespace {

using detail::require;
using Verb = detail::Request::Verb;

/// Runs a store call in the background of the caller's other work, in its arrays' graph if they have one.
template <typename Work>
void store_call(const char* name, std::span<const Array> arrays, int priority, Where where, Work work) {
  const detail::Attribution attribution(where);
  const NoGrad constant;
  const detail::InBackground beside;
  detail::call_settings().priority = priority;
  detail::checked_call(name, where, [&] {
    const detail::RecordingScope scope(detail::recorder_for(arrays));
    work();
  });
}

/// Creates zeros eagerly, even while a graph is being recorded, for state that the graph captures.
Array lasting_zeros(const Shape& shape, Device device) {
  const detail::RecordingScope eager(nullptr);
  return zeros(shape, {.device = device});
}

}  // namespace

class KVStore::State {
 public:
  explicit State(detail::Store store) : store_(std::move(store)) {}

  void init(const std::string& key, const Array& value) {
    require(detail::active_recorder() == nullptr, "call it outside the compiled function");
    require(!entries_.contains(key), "the key {:?} has been initialised already", key);
    require(value.dtype() == DType::float32, "needs float32, but got {}", to_string(value.dtype()));
    const Device home =
        store_.sums_on_host() ? cpu() : (store_.communicates() ? store_.world.device() : value.device());
    constexpr std::int64_t kFloatsAtOnce = std::int64_t{1} << 26U;
    Entry entry{.stored = broadcast(to_device(value, home), store_.world),
                .route = {store_, home, detail::cut_evenly(detail::flat_size(value.size()), kFloatsAtOnce)}};
    if (store_.is_async()) {
      ask(entry, Verb::set_weights, detail::pack({entry.stored}));
      meet(store_.rank, detail::Collective::Kind::barrier);
    }
    entries_.emplace(key, std::move(entry));
  }

  void push(const std::string& key, const std::vector<Array>& values) {
    Entry& entry = find(key, values);
    require(rule_.has_value() || !store_.is_async(), "dist_async needs set_optimizer first");
    if (!std::exchange(entry.settled, true)) settle(entry, values);
    const Device home = entry.stored.device();
    Array total;
    for (std::size_t sender = 0; sender < values.size(); ++sender) {
      const Array term = fetch(entry, sender, values[sender]);
      total = total.defined() ? total + term : term;
    }
    if (store_.is_async()) {
      ask(entry, Verb::push, detail::pack({total}), {.rule = *rule_, .rate = rate_, .gate = rate_});
      return;
    }
    if (store_.communicates()) {
      const Array flat = entry.route.depart(detail::pack({total}));
      for (std::size_t part = 0; part < entry.route.parts(); ++part) entry.route.sum(flat, part);
      total = detail::unpack(to_device(flat, home), {total.shape()})[0];
    }
    if (!rule_.has_value()) {
      entry.stored.assign(total);
      return;
    }
    if (!entry.velocity.defined()) entry.velocity = lasting_zeros(total.shape(), home);
    const Array rate = to_device(rate_, home);  // never NaN, so it can be the gate too
    detail::apply_into(detail::SgdUpdate(*rule_), {entry.stored, entry.velocity, total, rate, rate},
                       {entry.stored, entry.velocity});
  }

  void push_rows(const std::string& key, const std::vector<optim::Gradient>& values) {
    Entry& entry = find(key);
    require(!values.empty(), "needs at least one value");
    const Shape shape = entry.stored.shape();
    std::vector<detail::RowSparse> terms;
    std::vector<Array> senders;
    for (const auto& [given, rows] : values) {
      require(given.defined() && rows.defined(), "needs values and their rows, but one is undefined");
      require(given.dtype() == DType::float32, "needs float32, but got {}", to_string(given.dtype()));
      senders.push_back(terms.emplace_back(detail::checked_rows(rows, given, shape)).values);
    }
    if (!std::exchange(entry.settled, true)) settle(entry, senders);
    const Device home = entry.stored.device();
    for (auto& [rows, given] : terms) {
      rows = to_device(rows, home);
      given = to_device(given, home);
    }
    detail::RowSparse total = detail::concatenate_rows(terms);
    if (store_.is_async()) {
      require(
          !rule_.has_value() || (rule_->momentum == 0 && rule_->weight_decay == 0),
          "dist_async's servers update every row, so they are lazy only without momentum and weight decay");
      return push(key, {detail::to_dense(total, shape[0])});
    }
    total = detail::all_gather_rows({total}, store_.world)[0];
    if (!rule_.has_value()) {
      entry.stored.assign(detail::to_dense(total, shape[0]));
      return;
    }
    if (!entry.velocity.defined() && rule_->momentum != 0) entry.velocity = lasting_zeros(shape, home);
    total = detail::coalesce(total, shape[0]);
    const Array rate = to_device(rate_, home);
    const std::span<const Array> state(&entry.velocity, entry.velocity.defined() ? 1 : 0);
    detail::apply_update(rule_->as<double>(), false,
                         {entry.stored, state, total.values, total.rows, rate, rate});
  }

  void pull(const std::string& key, const std::vector<Array>& outs) {
    const Array& stored = current(find(key, outs));
    for (Array out : outs) out.assign(stored);
  }

  /// Also writes the rows into `out`, if that is given.
  Array pull_rows(const std::string& key, const Array& row_ids, const Array* out) {
    Entry& entry = out != nullptr ? find(key, {*out}) : find(key);
    const Shape shape = entry.stored.shape();
    require(shape.rank() > 0, "the key {:?} holds a scalar, which has no rows", key);
    detail::require_integers(row_ids, "row ids");
    const Array& stored = current(entry);
    const Array table = reshape(stored, {shape[0], detail::axes_of(shape, 1, shape.rank()).size()});
    const Array rows = reshape(embedding(to_device(row_ids, stored.device()), table),
                               detail::joined(row_ids.shape(), detail::axes_of(shape, 1, shape.rank())));
    if (out == nullptr) return to_device(rows, row_ids.device());
    (*out)(to_device(row_ids, out->device())) = to_device(rows, out->device());
    return {};
  }

  void set_optimizer(const optim::SgdOptions& options) {
    require(detail::active_recorder() == nullptr, "call it outside the compiled function");
    rule_ = detail::checked_rule(options).as<float>();
    const Array rate = full({}, options.learning_rate, {.device = cpu()});
    rate_ = rate_.defined() ? rate_.assign(rate) : rate;
  }

 private:
  struct Entry {
    Array stored;
    detail::Route route;
    Array velocity{};
    /// Within one rank, each of a push's values is a sender with a residual of its own.
    std::vector<Array> residuals{};
    /// Once this is set, the stored value stays on its device.
    bool settled = false;
  };

  Entry& find(const std::string& key) {
    const auto found = entries_.find(key);
    require(found != entries_.end(), "the key {:?} has not been initialised", key);
    return found->second;
  }

  Entry& find(const std::string& key, const std::vector<Array>& arrays) {
    Entry& entry = find(key);
    require(!arrays.empty(), "needs at least one array");
    const Shape& shape = entry.stored.shape();
    for (const Array& array : arrays) {
      require(array.shape() == shape && array.dtype() == DType::float32,
              "the key {:?} holds float32 {}, but got {} {}", key, shape, to_string(array.dtype()),
              array.shape());
    }
    return entry;
  }

  /// Returns the stored value, for a pull.
  const Array& current(Entry& entry) const {
    if (detail::active_recorder() != nullptr) entry.settled = true;  // the graph pins it to its device
    if (store_.is_async()) {
      const Array flat =
          ask(entry, Verb::pull, zeros({detail::flat_size(entry.stored.size())}, {.device = cpu()}));
      detail::unpack_into(flat, {&entry.stored, 1});
    }
    return entry.stored;
  }

  /// Spreads the keys, by size, over the devices that push to them.
  void settle(Entry& entry, const std::vector<Array>& values) {
    if (store_.sums_on_host() || store_.communicates()) return;
    const auto load = [&](const Array& value) -> std::int64_t& { return loads_[to_string(value.device())]; };
    const Array& least = *std::ranges::min_element(values, {}, load);
    load(least) += entry.stored.size();
    const detail::RecordingScope eager(nullptr);
    entry.stored = to_device(entry.stored, least.device());
  }

  /// Copies a value to the stored value's device. If there are other ranks, only the link to them is worth
  /// compressing, and this copy is not.
  Array fetch(Entry& entry, std::size_t sender, const Array& value) const {
    const Device home = entry.stored.device();
    if (store_.codec.kind == detail::Codec::Kind::none || store_.communicates())
      return to_device(value, home);
    const detail::Range whole{.count = detail::flat_size(value.size())};
    if (sender == entry.residuals.size())
      entry.residuals.push_back(lasting_zeros({whole.count}, value.device()));
    const Array& residual = entry.residuals[sender];
    const Array flat = detail::pack({to_device(value, residual.device())});
    const Array codes =
        detail::apply_into(detail::Encode(store_.codec, whole), {flat, residual}, {Array(), residual})[0];
    const Array decoded = detail::apply(detail::Decode(store_.codec, whole),
                                        {zeros({whole.count}, {.device = home}), to_device(codes, home)});
    return detail::unpack(decoded, {value.shape()})[0];
  }

  static Array ask(const Entry& entry, Verb verb, Array flat, const detail::ServerUpdate& update = {}) {
    for (std::size_t part = 0; part < entry.route.parts(); ++part) entry.route.ask(verb, flat, part, update);
    return flat;
  }

  detail::Store store_;
  std::map<std::string, Entry> entries_;
  /// Counts the floats held on each device.
  std::map<std::string, std::int64_t> loads_;
  std::optional<detail::SgdRule> rule_;
  Array rate_;
};

KVStore::KVStore(StoreType type, const Communicator& world, const Compression& compression, Where where)
    : state_(detail::checked_call("KVStore", where, [&] {
        return std::make_shared<State>(detail::Store(type, world, compression));
      })) {}

void KVStore::init(const Key& key, const Array& value, Where where) {
  store_call("init", {&value, 1}, 0, where, [&] { state_->init(key.name_, value); });
}

void KVStore::push(const Key& key, const std::vector<Array>& values, int priority, Where where) {
  store_call("push", values, priority, where, [&] { state_->push(key.name_, values); });
}

void KVStore::pull(const Key& key, const std::vector<Array>& outs, int priority, Where where) {
  store_call("pull", outs, priority, where, [&] { state_->pull(key.name_, outs); });
}

void KVStore::pushpull(const Key& key, const std::vector<Array>& values, const std::vector<Array>& outs,
                       int priority, Where where) {
  store_call("pushpull", values, priority, where, [&] {
    state_->push(key.name_, values);
    state_->pull(key.name_, outs.empty() ? values : outs);
  });
}

void KVStore::row_sparse_push(const Key& key, const std::vector<optim::Gradient>& values, int priority,
                              Where where) {
  std::vector<Array> arrays;
  for (const auto& [given, rows] : values) arrays.insert(arrays.end(), {given, rows});
  store_call("row_sparse_push", arrays, priority, where, [&] { state_->push_rows(key.name_, values); });
}

Array KVStore::row_sparse_pull(const Key& key, const Array& row_ids, int priority, Where where) {
  Array rows;
  store_call("row_sparse_pull", {&row_ids, 1}, priority, where,
             [&] { rows = state_->pull_rows(key.name_, row_ids, nullptr); });
  return rows;
}

void KVStore::row_sparse_pull(const Key& key, const Array& out, const Array& row_ids, int priority,
                              Where where) {
  store_call("row_sparse_pull", std::vector{out, row_ids}, priority, where,
             [&] { state_->pull_rows(key.name_, row_ids, &out); });
}

void KVStore::set_optimizer(const optim::SgdOptions& options, Where where) {
  store_call("set_optimizer", {}, 0, where, [&] { state_->set_optimizer(options); });
}

}  // namespace sluice::parallel
