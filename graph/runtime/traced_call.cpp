#include "graph/runtime/traced_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "graph/autograd/result_edges.h"
#include "ops/core/tape.h"
#include "ops/random/random.h"

namespace sluice::detail {
namespace {

/// Walks the tape nodes that one trace has recorded, and cuts the edges that lead only to its arguments.
class TapeExplorer {
 public:
  explicit TapeExplorer(std::uint64_t first_sequence)
      : first_(first_sequence), seen_(next_tape_sequence() - first_sequence) {}

  void explore(const TapeEdge& start) {
    for (reach(start); !pending_.empty();) {
      TapeNode& node = *pending_.back();
      pending_.pop_back();
      is_spent |= node.is_spent;
      for (TapeEdge& input : node.inputs) {
        if (depends_on_parameter(input)) {
          reach(input);
        } else {
          input = {};
        }
      }
    }
  }

  bool is_spent = false;
  /// Holds the edges to nodes that are older than the trace, with duplicates.
  std::vector<TapeEdge> older;

 private:
  void reach(const TapeEdge& edge) {
    TapeNode& node = *edge.node;
    if (node.sequence < first_) {
      if (!node.blocks_gradient) return older.push_back(edge);
      std::ranges::copy_if(node.inputs, std::back_inserter(older), depends_on_parameter);
    } else if (!seen_[node.sequence - first_]) {
      seen_[node.sequence - first_] = true;
      pending_.push_back(&node);
    }
  }

  std::uint64_t first_;
  std::vector<bool> seen_;
  std::vector<TapeNode*> pending_;
};

bool has_new_edge(const Trace::Twin& twin) {
  const ArrayData& concrete = data_of(twin.concrete);
  const ArrayData& traced = data_of(twin.symbolic);
  return traced.edge != concrete.edge ||
         (traced.edge.node != nullptr && traced.edge_version != concrete.edge_version);
}

void put_first(std::vector<ArrayDataPtr>& arrays, std::span<const Array> returned) {
  if (arrays.size() < 2) return;
  std::unordered_map<const ArrayData*, std::size_t> places;
  for (const Array& array : returned) {
    if (array.defined()) places.try_emplace(&data_of(array), places.size());
  }
  std::ranges::stable_sort(arrays, {}, [&](const ArrayDataPtr& array) {
    const auto found = places.find(array.get());
    return found == places.end() ? places.size() : found->second;
  });
}

}  // namespace

TracedCall::TracedCall(std::span<const Array> arguments, CallHistory& history, Where where)
    : history_(history),
      where_(where),
      trace_(std::make_shared<Trace>(TraceOptions{.executes_immediately = true,
                                                  .reports_nans = true,
                                                  .constants = &history.constants,
                                                  .recycled = std::move(history.spare)})) {
  const RecordingScope scope(trace_);
  for (const Array& argument : arguments) arguments_.push_back(trace_->mark_argument(argument));
}

std::vector<ArrayDataPtr> TracedCall::living_arrays(bool saved) const {
  std::vector<ArrayDataPtr> arrays;
  std::erase_if(trace_->arrays, [](const std::weak_ptr<ArrayData>& each) { return each.expired(); });
  for (const std::weak_ptr<ArrayData>& each : trace_->arrays) {
    ArrayDataPtr array = each.lock();
    if (array != nullptr && array->is_saved == saved) arrays.push_back(std::move(array));
  }
  return arrays;
}

const TapeEdge& TracedCall::traced_edge(const Array& array) const {
  const ArrayData* data = &data_of(array);
  if (data->storage == nullptr) return data->edge;
  const auto twin =
      std::ranges::find(twins_, data, [](const Trace::Twin& each) { return &data_of(each.concrete); });
  return twin == twins_.end() ? data->edge : data_of(twin->symbolic).edge;
}

std::vector<View*> TracedCall::drop_stale_view_edges(std::span<const ArrayDataPtr> arrays) const {
  std::vector<View*> valid;
  for (const ArrayDataPtr& array : arrays) {
    View* view = array->view.get();
    if (view == nullptr || array->view.use_count() > 1) continue;  // a twin shares its concrete array's
    if (view->base_edge == traced_edge(view->base)) {
      valid.push_back(view);
    } else {
      array->edge = view->base_edge = {};
    }
  }
  return valid;
}

void TracedCall::trim_tapes(std::span<const ArrayDataPtr> arrays) {
  std::optional<TapeExplorer> explorer;
  for (const ArrayDataPtr& array : arrays) {
    TapeEdge& edge = array->edge;
    if (edge.node != nullptr && edge.node->from_arguments) edge = {};
    if (edge.node == nullptr || edge.node->sequence < trace_->first_sequence) continue;
    // With no backward pass nothing is spent, so one walk serves all the arrays.
    if (trace_->differentiates || !explorer.has_value()) explorer.emplace(trace_->first_sequence);
    explorer->explore(edge);
    if (explorer->is_spent) edge = edge_for_spent_tape(std::move(explorer->older));
  }
}

TapeEdge TracedCall::edge_for_spent_tape(std::vector<TapeEdge> inputs) {
  std::ranges::sort(inputs, {},
                    [](const TapeEdge& edge) { return std::pair(edge.node->sequence, edge.output); });
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  if (std::shared_ptr<TapeNode> last = history_.spent_tape.lock();
      last != nullptr && std::ranges::equal(last->inputs, inputs))
    return {.node = std::move(last)};
  TapeEdge edge = barrier_edge(
      std::move(inputs),
      fmt::format(
          "a grad or minimize in the compiled function called at {}:{} has released what this gradient "
          "needs; detach the array that came out of that call",
          where_.file_name(), where_.line()));
  history_.spent_tape = edge.node;
  return edge;
}

void TracedCall::separate_captured(std::vector<ArrayDataPtr>& arrays) {
  std::erase_if(arrays, [&](const ArrayDataPtr& array) {
    const Storage* origin = array->symbol->origin.get();
    if (origin == nullptr) return false;
    const TensorType& stored = trace_->type_of(*origin, program_);
    if (stored.layout != Layout::row_major && stored.shape != array->type.shape) {
      // A reshape of an image that is stored in another order becomes an indirect view. A detached one is a
      // copy.
      if (array->view != nullptr) array->symbol = nullptr;
      return array->view != nullptr;
    }
    captured_.emplace_back(array, stored.layout);
    return true;
  });
}

const Program& TracedCall::close(std::span<const Array> returned) {
  const std::optional<ValueRef> nan_finding = trace_->take_nan_finding();
  program_ = trace_->take_program();
  twins_ = trace_->take_twins();
  for (const Trace::Twin& twin : twins_) data_of(twin.concrete).versions().from_arguments = 0;
  for (External& external : program_.externals) {
    if (external.kind == External::Kind::random_key) {
      external.storage =
          data_of(reserve_draws(program_.draws, program_.values[external.value].device, where_)).storage;
    }
  }

  std::vector<ArrayDataPtr> named = living_arrays(false);
  {
    const std::vector<View*> valid = drop_stale_view_edges(named);
    trim_tapes(named);
    for (View* view : valid) view->base_edge = traced_edge(view->base);
  }
  // The twins and the results each have one handle, and `named` has one to every array.
  std::int64_t other_handles = -std::ssize(twins_) - std::ranges::count_if(returned, &Array::is_symbolic);
  for (const ArrayDataPtr& array : named) {
    const bool holds_base = array->view != nullptr && data_of(array->view->base).symbol != nullptr;
    other_handles += array.use_count() - (holds_base ? 2 : 1);
  }
  touches_handles_ = other_handles > 0 || std::ranges::any_of(twins_, has_new_edge);
  std::erase_if(named, std::mem_fn(&ArrayData::is_indirect));  // their bases are among the others
  separate_captured(named);
  put_first(named, returned);

  // Keeping a saved value would prevent its fusion and take memory outside the arena, and most calls are
  // never differentiated. Until a call is, keep only the values that could not be rematerialized.
  std::vector<ArrayDataPtr> saved = living_arrays(true);
  separate_captured(saved);
  if (!saved.empty()) {
    std::vector<bool> keeps(program_.values.size(), *history_.is_differentiated);
    if (!*history_.is_differentiated) keeps = find_unrepeatable(program_);
    for (const ArrayDataPtr& array : named) keeps[array->symbol->value] = true;
    for (ArrayDataPtr& array : saved)
      (keeps[array->symbol->value] ? named : deferred_).push_back(std::move(array));
  }
  results_.emplace(std::move(named), program_);
  if (nan_finding.has_value()) program_.results.push_back(*nan_finding);
  return program_;
}

void TracedCall::recycle() {
  if (!deferred_.empty()) return;  // the deferred arrays will need the program
  program_.externals.clear();
  history_.spare = std::move(program_);
}

void TracedCall::deliver(std::span<const Array> results, const CompileOptions& options) {
  if (results_.has_value()) results_->fulfil(results);
  for (const Trace::Twin& twin : twins_) {
    // An array that the call has only read must be left alone, as other threads may be reading it.
    if (!has_new_edge(twin)) continue;
    data_of(twin.concrete).edge = data_of(twin.symbolic).edge;
    data_of(twin.concrete).edge_version = data_of(twin.symbolic).edge_version;
  }
  for (const auto& [array, layout] : captured_) make_concrete(*array, array->symbol->origin, layout);
  if (!deferred_.empty()) defer(deferred_, std::move(program_), options, history_.is_differentiated, where_);
}

}  // namespace sluice::detail
