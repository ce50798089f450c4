#include "ops/core/recorder.h"

#include <algorithm>
#include <utility>

#include "ops/core/tape.h"
#include "ops/core/view.h"

namespace sluice::detail {
namespace {

thread_local Recorder* active = nullptr;

}  // namespace

Symbol::Symbol(Recorder& graph, ValueId first)
    : recorder(graph.weak_from_this()), owner(&graph), value(first) {}

void track_symbolic(const std::shared_ptr<ArrayData>& data) {
  const auto add_to = [&](Recorder& recorder) {
    // Drop recent dead entries: most are temporaries, whose cache-hot memory an entry would keep from reuse.
    constexpr std::ptrdiff_t kRecent = 8;
    auto& arrays = recorder.arrays;
    arrays.erase(std::remove_if(arrays.end() - std::min(kRecent, std::ssize(arrays)), arrays.end(),
                                [](const std::weak_ptr<ArrayData>& each) { return each.expired(); }),
                 arrays.end());
    recorder.arrays.emplace_back(data);
  };
  const Symbol* symbol = data->holder().symbol.get();
  if (active != nullptr && (symbol == nullptr || symbol->belongs_to(active))) return add_to(*active);
  if (symbol == nullptr) return;
  if (const std::shared_ptr<Recorder> recorder = symbol->recorder.lock()) add_to(*recorder);
}

Recorder::Recorder(Purpose use, bool at_once)
    : purpose(use), executes_immediately(at_once), first_sequence(next_tape_sequence()) {}

Recorder* active_recorder() { return active; }

std::shared_ptr<Recorder> recorder_for(std::span<const Array> operands) {
  std::shared_ptr<Recorder> recorder = active == nullptr ? nullptr : active->shared_from_this();
  for (const Array& operand : operands) {
    if (!operand.defined() || data_of(operand).holder().symbol == nullptr) continue;
    const Symbol& symbol = *data_of(operand).holder().symbol;
    if (symbol.belongs_to(recorder.get())) continue;
    std::shared_ptr<Recorder> own = symbol.recorder.lock();
    if (own == nullptr) {
      throw Error(
          "the array is symbolic, and its graph is gone or could not be planned; make it a result of the "
          "graph");
    }
    if (recorder != nullptr) throw Error("the array belongs to another graph");
    recorder = std::move(own);
  }
  return recorder;
}

Array as_recorded(const Array& array) {
  const Array read = data_of(array).view != nullptr ? read_view(array) : array;
  return active == nullptr ? read : active->operand(read);
}

RecordingScope::RecordingScope(std::shared_ptr<Recorder> recorder)
    : recorder_(std::move(recorder)), before_(std::exchange(active, recorder_.get())) {}

RecordingScope::~RecordingScope() { active = before_; }

}  // namespace sluice::detail
