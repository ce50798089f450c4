#include "ops/core/apply.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "engine/support/fork.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/core/lazy_copy.h"
#include "ops/core/primitives.h"
#include "ops/core/recorder.h"
#include "ops/core/tape.h"
#include "ops/core/view.h"

namespace sluice::detail {
namespace {

thread_local const Where* attributed_to = nullptr;
thread_local NanWatch* nan_watch = nullptr;

/// Marks an error that already names a call and a source line.
struct CallError final : Error {
  CallError(std::string_view name, const std::runtime_error& reason, Where where)
      : Error(fmt::format("{}: {}", name, reason.what()), where), cause(reason) {}

  /// The cause is not stored as a string, because copying a string may throw.
  std::runtime_error cause;
};

std::vector<TensorType> types_of(std::span<const Array> inputs) {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Array& input : inputs) {
    require(input.defined(), "operand {} is an undefined Array", types.size() + 1);
    types.push_back(data_of(input).type);
    if (types.back().device == types.front().device) continue;
    throw Error(
        fmt::format("the operand {} is on {}, but {} is on {}; move one with to_device, or use OnDevice",
                    types.front().shape, to_string(types.front().device), types.back().shape,
                    to_string(types.back().device)));
  }
  return types;
}

void check_targets(std::span<const Array> targets, std::span<const TensorType> outputs) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i].defined()) continue;
    const TensorType target = data_of(targets[i]).type.with(Layout::row_major);
    const TensorType result = outputs[i].with(Layout::row_major);
    if (target == result) continue;
    throw Error(
        fmt::format("the result {} does not fit its target {}", to_string(result), to_string(target)));
  }
}

/// Returns an array that shares the data of `x` under another shape.
Array alias_with_shape(const Array& x, const Shape& shape, Where where) {
  const ArrayData* data = &data_of(x);
  Array converted;
  if (data->symbol == nullptr && data->type.layout != Layout::row_major) {
    converted = copy_lazily(x, Region(data->type.shape), where);
    if (!converted.defined()) converted = in_layout(x, Layout::row_major, where);
    data = &data_of(converted);
  }
  return ArrayAccess::wrap({.type = data->type.with(shape),
                            .storage = data->storage,
                            .symbol = data->symbol,
                            .edge_version = data->versions().current,
                            .is_parameter = data->is_parameter});
}

/// Returns the operands as the graph knows them, stored in `replaced` if any differ. The operands in
/// `need_symbols` will get views or tape edges, which a trace keeps separate from the concrete array's.
std::span<const Array> recorded_operands(Recorder& recorder, std::span<const Array> operands,
                                         Slots need_symbols, std::vector<Array>& replaced) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Array& given = operands[i];
    if (!given.defined()) continue;
    if (const Symbol* symbol = data_of(given).symbol.get()) {
      if (!symbol->belongs_to(&recorder)) recorder_for({&given, 1});  // throws the reason
      continue;
    }
    const Array& known = contains(need_symbols, i) ? recorder.capture(given) : recorder.operand(given);
    if (&known == &given) continue;
    if (replaced.empty()) replaced.assign(operands.begin(), operands.end());
    replaced[i] = known;
  }
  return replaced.empty() ? operands : replaced;
}

/// Returns the inputs, moved to the first target's device, or else to the device that `OnDevice` chose.
std::vector<Array> moved_operands(std::span<const Array> inputs, std::span<const Array> targets,
                                  Where where) {
  const auto target = std::ranges::find_if(targets, &Array::defined);
  const Device device = target != targets.end() ? target->device() : default_device();
  std::vector<Array> moved;
  for (const Array& input : inputs)
    moved.push_back(input.defined() && input.device() != device ? apply(Transfer(device), {input}, where)
                                                                : input);
  return moved;
}

/// Returns the inputs cast to the dtypes that `precision` asks for, or nothing if no cast is needed.
std::vector<Array> converted_operands(std::span<const Array> inputs, Precision precision, Where where) {
  const auto is_float = [](const Array& input) { return input.defined() && is_floating(input.dtype()); };
  const auto all_are = [&](DType dtype) {
    return std::ranges::all_of(inputs,
                               [&](const Array& each) { return !is_float(each) || each.dtype() == dtype; });
  };
  const DType chosen = call_settings().precision;
  if (chosen == DType::float32 &&
      (precision == Precision::full || !inputs[0].defined() || all_are(inputs[0].dtype())))
    return {};
  DType dtype = precision == Precision::low ? chosen : DType::float32;
  for (const Array& input : inputs) {
    if (is_float(input) && input.dtype() == DType::float64) dtype = DType::float64;
  }
  if (all_are(dtype)) return {};
  std::vector<Array> converted;
  for (const Array& input : inputs)
    converted.push_back(is_float(input) && input.dtype() != dtype ? apply(Cast(dtype), {input}, where)
                                                                  : input);
  return converted;
}

std::vector<Array> dispatch(Recorder* recorder, const OpPtr& op, std::span<const Array> inputs,
                            std::span<const Array> targets, Where where) {
  std::vector<Array> moved;
  std::vector<Array> converted;
  std::vector<Array> recorded_inputs;
  std::vector<Array> recorded_targets;
  const Traits traits = op->traits();
  if (recorder != nullptr) {
    targets = recorded_operands(*recorder, targets, is_taping() ? traits.differentiable_outputs : 0,
                                recorded_targets);
    inputs = recorded_operands(*recorder, inputs, traits.view ? kAllSlots : 0, recorded_inputs);
  }
  if (call_settings().moves_operands && !traits.keeps_devices)
    inputs = moved = moved_operands(inputs, targets, where);
  if (traits.precision != Precision::as_given)
    converted = converted_operands(inputs, traits.precision, where);
  if (!converted.empty()) inputs = converted;
  const NoImplicitConversions placed;

  const std::vector<TensorType> input_types = types_of(inputs);
  const std::vector<TensorType> output_types = op->infer(input_types);
  for (const TensorType& type : output_types) check_shape(type.shape);
  check_targets(targets, output_types);

  NanWatch* const watch = nan_watch;
  if (watch != nullptr) watch->before(*op, inputs);
  const std::shared_ptr<TapeNode> tape = begin_taping(op, traits, inputs, targets, where);
  std::vector<Array> outputs;
  if (traits.view) {
    outputs = {alias_with_shape(inputs[0], output_types[0].shape, where)};
  } else if (recorder != nullptr) {
    outputs = recorder->record(op, inputs, output_types, targets, where);
  } else {
    outputs = run_eagerly(*op, inputs, input_types, output_types, targets, where);
  }
  for (const Array& target : targets) {
    if (target.defined()) ++data_of(target).versions().current;
  }
  finish_taping(*op, traits, tape, outputs, targets);
  if (watch != nullptr) {
    if (tape != nullptr && !tape->blocks_gradient) tape->call_name = watch->name();
    watch->after(*op, inputs, outputs);
  }
  return outputs;
}

bool is_view(const Array& array) { return array.defined() && data_of(array).view != nullptr; }

/// Replaces the views among the operands by reads of their bases, and passes writes on to their bases.
std::vector<Array> dispatch_with_views(Recorder* recorder, const OpPtr& op, std::span<const Array> inputs,
                                       std::span<const Array> targets, Where where) {
  for (const Array& target : targets) {
    if (target.defined()) finish_pending_reads(data_of(target).versions());
  }
  if (std::ranges::none_of(inputs, is_view) && std::ranges::none_of(targets, is_view))
    return dispatch(recorder, op, inputs, targets, where);
  const Attribution attribution(where);
  std::vector<Array> read(inputs.begin(), inputs.end());
  std::vector<Array> written(targets.begin(), targets.end());
  std::vector<std::pair<std::size_t, ViewWrite>> writes;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!is_view(targets[i])) continue;
    written[i] = writes.emplace_back(i, targets[i]).second.target();
    // An update must carry on the base's gradient, even through a view that was made under `NoGrad`.
    for (Array& input : read) {
      if (input.defined() && &data_of(input) == &data_of(targets[i]))
        input = written[i].defined() ? written[i] : renew_view(input);
    }
  }
  for (Array& input : read) {
    if (is_view(input)) input = read_view(input);
  }
  std::vector<Array> outputs = dispatch(recorder, op, read, written, where);
  for (const auto& [index, write] : writes) {
    check_targets(targets.subspan(index, 1), {&data_of(outputs[index]).type, 1});
    write.finish(std::exchange(outputs[index], targets[index]));
  }
  return outputs;
}

std::vector<Array> dispatch_watched(Recorder* recorder, const OpPtr& op, std::span<const Array> inputs,
                                    std::span<const Array> targets, Where where) {
  const std::unique_ptr<NanWatch> watch = detects_nans() ? watch_call(op->name(), where) : nullptr;
  std::vector<Array> outputs = dispatch_with_views(recorder, op, inputs, targets, where);
  if (watch == nullptr) return outputs;
  watch->after(*op, inputs, outputs);  // a view that was written has taken its stand-in's place
  watch->finish();
  return outputs;
}

}  // namespace

std::vector<Array> apply_into(const OpPtr& op, std::span<const Array> inputs, std::span<const Array> targets,
                              Where where) {
  where = attributed(where);
  refuse_forked_child(where);
  return checked_call(op->name(), where, [&] {
    if (Recorder* active = active_recorder()) return dispatch_watched(active, op, inputs, targets, where);
    std::shared_ptr<Recorder> recorder = recorder_for(inputs);
    if (recorder == nullptr) recorder = recorder_for(targets);
    if (recorder == nullptr) return dispatch_watched(nullptr, op, inputs, targets, where);
    const RecordingScope scope(recorder);
    return dispatch_watched(recorder.get(), op, inputs, targets, where);
  });
}

NanWatch::NanWatch(std::shared_ptr<const std::string> name)
    : name_(std::move(name)), before_(std::exchange(nan_watch, this)) {}

NanWatch::~NanWatch() { nan_watch = before_; }

bool NanWatch::is_active() { return nan_watch != nullptr; }

WatchEachCall::WatchEachCall() : before_(std::exchange(nan_watch, nullptr)) {}
WatchEachCall::~WatchEachCall() { nan_watch = before_; }

WatchedCall::WatchedCall(std::string_view name, const Where& where)
    : watch_(detects_nans() ? watch_call(name, where) : nullptr) {}

WatchedCall::~WatchedCall() = default;

void WatchedCall::finish() const {
  if (watch_ != nullptr) watch_->finish();
}

Composition::Composition(std::span<const Array> operands, const Where& where)
    : attribution_(where), scope_(recorder_for(operands)) {
  for (std::size_t i = 0; i < operands.size(); ++i)
    require(operands[i].defined(), "operand {} is an undefined Array", i + 1);
}

Where attributed(Where where) { return attributed_to != nullptr ? *attributed_to : where; }

Attribution::Attribution(const Where& where)
    : where_(attributed(where)), before_(std::exchange(attributed_to, &where_)) {}

Attribution::~Attribution() { attributed_to = before_; }

void rethrow_for_call(std::string_view name, Where where, bool renames) {
  where = attributed(where);
  try {
    throw;
  } catch (const NanError&) {
    throw;
  } catch (const CallError& error) {
    if (!renames) throw;
    throw CallError(name, error.cause, where);
  } catch (const Error& error) {
    throw CallError(name, std::runtime_error(error.what()), where);
  }
}

}  // namespace sluice::detail
