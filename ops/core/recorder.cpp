#include "ops/core/recorder.h"

#include <utility>

namespace sluice::detail {
namespace {

thread_local Recorder* active = nullptr;

}  // namespace

Recorder* active_recorder() { return active; }

std::shared_ptr<Recorder> recorder_for(std::span<const Array> operands) {
  std::shared_ptr<Recorder> recorder = active == nullptr ? nullptr : active->shared_from_this();
  for (const Array& operand : operands) {
    if (!operand.defined() || data_of(operand).symbol == nullptr) continue;
    std::shared_ptr<Recorder> own = data_of(operand).symbol->recorder.lock();
    if (own == nullptr) {
      throw Error(
          "the array is symbolic and its graph is gone; to get an array out of a compiled function, return "
          "it, or assign() it to one made outside");
    }
    if (recorder != nullptr && recorder != own) throw Error("the array belongs to another graph");
    recorder = std::move(own);
  }
  return recorder;
}

RecordingScope::RecordingScope(std::shared_ptr<Recorder> recorder)
    : recorder_(std::move(recorder)), before_(std::exchange(active, recorder_.get())) {}

RecordingScope::~RecordingScope() { active = before_; }

}  // namespace sluice::detail
