#include "graph/runtime/traced_arrays.h"

#include <algorithm>
#include <unordered_map>

#include "graph/runtime/executable.h"
#include "ops/core/recorder.h"

namespace sluice::detail {
namespace {

class Rematerialization final : public DeferredValues {
 public:
  Rematerialization(std::span<const ArrayDataPtr> saved, Program program, const CompileOptions& options,
                    std::shared_ptr<std::atomic<bool>> was_needed, Where where)
      : saved_(saved.begin(), saved.end()),
        program_(std::move(program)),
        options_(options),
        was_needed_(std::move(was_needed)),
        where_(where) {
    options_.memory_budget = 0;  // the budget was meant for another program
    for (const External& external : program_.externals)
      versions_.push_back(external.storage->versions.current);
  }

  void compute() override {
    *was_needed_ = true;
    std::vector<bool> overwritten;
    for (std::size_t i = 0; i < versions_.size(); ++i)
      overwritten.push_back(program_.externals[i].storage->versions.current != versions_[i]);
    const std::vector<bool> is_lost = find_unrepeatable(program_, overwritten);
    std::vector<ArrayDataPtr> arrays;
    for (const std::weak_ptr<ArrayData>& each : saved_) {
      ArrayDataPtr array = each.lock();
      if (array != nullptr && array->symbol != nullptr && !is_lost[array->symbol->value])
        arrays.push_back(std::move(array));
    }
    if (arrays.empty()) return;

    Program again = program_;
    std::erase_if(again.steps, [&](const Step& step) { return is_lost[step.outputs[0]]; });
    for (External& external : again.externals) external.written.reset();
    again.results.clear();
    const PendingResults results(std::move(arrays), again);
    const RecordingScope at_once(nullptr);
    Executable executable(make_plan(std::move(again), {.compile = options_}));
    std::vector<StoragePtr> externals;
    for (const External& external : executable.plan().program.externals)
      externals.push_back(external.storage);
    results.fulfil(executable.launch(std::move(externals), where_));
  }

 private:
  std::vector<std::weak_ptr<ArrayData>> saved_;
  Program program_;
  /// Holds the externals' versions as they were after the call.
  std::vector<std::uint64_t> versions_;
  CompileOptions options_;
  std::shared_ptr<std::atomic<bool>> was_needed_;
  Where where_;
};

}  // namespace

void make_concrete(ArrayData& array, StoragePtr storage, Layout layout) {
  array.type.layout = layout;
  array.storage = std::move(storage);
  array.symbol = nullptr;
}

PendingResults::PendingResults(std::vector<ArrayDataPtr> arrays, Program& program)
    : arrays_(std::move(arrays)) {
  std::unordered_map<const Symbol*, std::size_t> result_of;
  for (const ArrayDataPtr& array : arrays_) {
    const ValueRef ref{.value = array->symbol->value, .shape = array->type.shape};
    const auto [entry, is_new] = result_of.try_emplace(array->symbol.get(), program.results.size());
    results_.push_back(entry->second);
    if (is_new) program.results.push_back(ref);
    // A reshaped value is row-major, which is what views need.
    if (!program.is_whole(ref)) program.results[entry->second] = ref;
  }
}

void PendingResults::fulfil(std::span<const Array> results) const {
  for (std::size_t i = 0; i < arrays_.size(); ++i) {
    ArrayData& array = *arrays_[i];
    const ArrayData& result = data_of(results[results_[i]]);
    // The array's edge and the tape's saved values refer to the symbol's version counters, so copy them.
    result.storage->versions.current = array.versions().current.load();
    result.storage->versions.differentiated = array.versions().differentiated.load();
    make_concrete(array, result.storage, result.type.layout);
  }
}

std::vector<bool> find_unrepeatable(const Program& program, const std::vector<bool>& overwritten) {
  std::vector<bool> is_lost(program.values.size());
  for (std::size_t i = 0; i < program.externals.size(); ++i) {
    const External& external = program.externals[i];
    is_lost[external.value] = external.written.has_value() || (i < overwritten.size() && overwritten[i]);
  }
  for (const Step& step : program.steps) {
    const bool loses =
        step.op->traits().communicates ||
        std::ranges::any_of(step.inputs, [&](const ValueRef& input) { return is_lost[input.value]; });
    for (const ValueId output : step.outputs) is_lost[output] = loses;
  }
  return is_lost;
}

void defer(std::span<const ArrayDataPtr> saved, Program program, const CompileOptions& options,
           std::shared_ptr<std::atomic<bool>> was_needed, Where where) {
  const auto later =
      std::make_shared<Rematerialization>(saved, std::move(program), options, std::move(was_needed), where);
  for (const ArrayDataPtr& array : saved) array->symbol->deferred = later;
}

}  // namespace sluice::detail
