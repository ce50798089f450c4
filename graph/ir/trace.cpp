#include "graph/ir/trace.h"

#include <sluice/ops/movement.h>

#include <algorithm>

#include "graph/ir/prefetch.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"
#include "ops/core/view.h"

namespace sluice::detail {
namespace {

template <typename T>
void prefetch_end(const std::vector<T>& items) {
  if (items.size() + 8 <= items.capacity()) prefetch_bytes(items.data() + items.size() + 4, 3 * sizeof(T));
}

void add_labels(std::unordered_map<const Storage*, std::string>& known, Recorder::Labels labels) {
  for (auto& [array, name] : labels) {
    if (array.defined() && data_of(array).storage != nullptr)
      known.try_emplace(data_of(array).storage.get(), std::move(name));
  }
}

}  // namespace

bool Guards::hold() const {
  const auto is_as_seen = [](const Parameter& seen) {
    return (data_of(seen.array).edge.node == nullptr) == seen.is_frozen && seen.array.dtype() == seen.dtype;
  };
  return std::ranges::all_of(flags, [](const auto& seen) { return *seen.first == seen.second; }) &&
         std::ranges::all_of(parameters, is_as_seen);
}

Trace::Trace(TraceOptions options)
    : Recorder(options.purpose, options.executes_immediately),
      program_(std::move(options.recycled)),
      constants_(options.constants != nullptr ? options.constants : &own_constants_) {
  captured_.reserve(program_.externals.capacity());
  current_.reserve(program_.externals.capacity());
  program_.values.clear();
  program_.externals.clear();
  program_.results.clear();
  program_.nan_reports.clear();
  program_.draws = 0;
  reports_nans = options.reports_nans;
}

std::size_t Trace::add_external(const TensorType& type, External external) {
  prefetch_end(program_.externals);
  external.value = program_.add_value(type);
  current_.push_back({.value = external.value});
  program_.externals.push_back(std::move(external));
  return current_.size() - 1;
}

std::size_t Trace::external_for(const ArrayData& data, External::Kind kind) {
  const auto [entry, is_new] = captured_.try_emplace(data.storage.get(), current_.size());
  if (is_new) add_external(data.type, {.kind = kind, .value = 0, .storage = data.storage});
  return entry->second;
}

const std::shared_ptr<Symbol>& Trace::symbol_for(std::size_t external) {
  Current& current = current_[external];
  if (current.symbol == nullptr) {
    current.symbol = make_recycled<Symbol>(*this, current.value);
    if (executes_immediately) current.symbol->origin = program_.externals[external].storage;
  }
  return current.symbol;
}

ValueId& Trace::value_of(const Array& array) {
  const ArrayData& data = data_of(array);
  return data.symbol != nullptr ? data.symbol->value : current_[external_for(data)].now();
}

Array Trace::add_argument(const TensorType& type, const std::string& name) {
  TapeEdge& leaf = argument_leaves_.emplace_back();
  if (is_floating(type.dtype)) {
    leaf.node = std::make_shared<TapeNode>();
    leaf.node->is_graph_input = true;
  }
  const std::size_t external =
      add_external(type, {.kind = External::Kind::argument, .value = 0, .name = name});
  return ArrayAccess::wrap(
      {.type = type.with(Layout::row_major), .symbol = symbol_for(external), .edge = leaf});
}

std::vector<Array> Trace::add_arguments(std::span<const TensorType> types, std::string_view kind) {
  std::vector<Array> arguments;
  for (const TensorType& type : types)
    arguments.push_back(add_argument(type, fmt::format("{} {}", kind, arguments.size() + 1)));
  return arguments;
}

bool Trace::has_named_arrays() {
  twins_.clear();
  random_key_ = {};
  nan_reports = {};
  return !std::ranges::all_of(arrays, &std::weak_ptr<ArrayData>::expired);
}

Array Trace::mark_argument(const Array& array) {  // NOLINT(misc-no-recursion): once, for a view's root
  const ArrayData& data = data_of(array);
  external_for(data.holder(), External::Kind::argument);
  if (!is_floating(data.type.dtype) || data.edge.node != nullptr || data.is_parameter || !is_taping())
    return array;
  if (data.view != nullptr && data_of(root_of(array)).edge.node == nullptr) {
    // A write to the base must show in a gradient by the view, so the base is what gets the leaf.
    mark_argument(root_of(array));
    return renew_view(array);
  }
  if (data.is_indirect()) return array;
  ArrayData& twin = data_of(capture(array));
  if (twin.edge.node != nullptr) return array;  // the array was passed as several arguments
  twin.edge.node = std::make_shared<TapeNode>();
  twin.edge.node->from_arguments = true;
  twin.edge_version = twin.versions().current;
  return array;
}

const Array& Trace::capture(const Array& array) {
  const ArrayData& data = data_of(array);
  require(executes_immediately || data.edge.node == nullptr || data.is_parameter || !is_taping(),
          "the array {} was computed from a parameter outside the graph, so the graph would not follow that "
          "parameter; compute it inside (in a Graph, from graph.capture(parameter)), or detach it",
          data.type.shape);
  Twin& twin = twins_[&data];
  if (twin.concrete.defined()) return twin.symbolic;
  if (data.is_parameter && !executes_immediately)
    guards_.parameters.push_back({array, data.edge.node == nullptr, data.type.dtype});
  twin = {.concrete = array,
          .symbolic =
              ArrayAccess::wrap({.type = data.type.with(Layout::row_major),
                                 .symbol = symbol_for(external_for(data)),
                                 .edge = executes_immediately || data.is_parameter ? data.edge : TapeEdge{},
                                 .edge_version = executes_immediately ? data.edge_version : 0,
                                 .is_parameter = data.is_parameter,
                                 .view = data.view})};
  return twin.symbolic;
}

const Array& Trace::operand(const Array& array) {
  const ArrayData& data = data_of(array);
  // NOLINTBEGIN(bugprone-return-const-ref-from-parameter): callers compare its address, to save a copy
  if (data.storage == nullptr) return array;
  if (!executes_immediately) return capture(array);
  const auto found = twins_.find(&data);
  return found == twins_.end() ? array : found->second.symbolic;
  // NOLINTEND(bugprone-return-const-ref-from-parameter)
}

bool Trace::hides(const Storage& storage) const {
  const auto found = captured_.find(&storage);
  if (!executes_immediately || found == captured_.end()) return false;
  const External& external = program_.externals[found->second];
  return external.kind == External::Kind::argument || current_[found->second].now() != external.value;
}

std::vector<Array> Trace::record(const OpPtr& op, std::span<const Array> inputs,
                                 std::span<const TensorType> outputs, std::span<const Array> targets,
                                 Where where) {
  if (steps_ == program_.steps.size()) program_.steps.emplace_back();
  prefetch_step(program_, steps_);
  prefetch_end(program_.values);
  Step& step = program_.steps[steps_++];
  step.op = op;
  step.where = where;
  step.background = call_settings().background || op->traits().communicates;
  step.priority = call_settings().priority;
  step.inputs.clear();
  step.outputs.clear();
  step.inputs.reserve(inputs.size());
  for (const Array& input : inputs)
    step.inputs.push_back({.value = value_of(input), .shape = data_of(input).type.shape});

  std::vector<Array> results;
  results.reserve(outputs.size());
  step.outputs.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const TensorType type = outputs[i].with(Layout::row_major);
    const ValueId value = step.outputs.emplace_back(program_.add_value(type));
    if (i < targets.size() && targets[i].defined()) {
      value_of(results.emplace_back(targets[i])) = value;
    } else {
      results.push_back(ArrayAccess::wrap({.type = type, .symbol = make_recycled<Symbol>(*this, value)}));
    }
  }
  return results;
}

std::vector<ValueRef> Trace::refs_of(std::span<const Array> operands) {
  recorder_for(operands);  // throws unless the arrays belong to this graph
  std::vector<ValueRef> refs;
  for (const Array& array : operands)
    refs.push_back({.value = value_of(as_recorded(array)), .shape = array.shape()});
  return refs;
}

std::vector<Array> Trace::record_composite(const OpPtr& op, std::span<const Array> inputs,
                                           const Decomposition& decompose) {
  Step call{.op = op,
            .inputs = refs_of(inputs),
            .outputs = {},
            .where = attributed(Where::current()),
            .background = call_settings().background,
            .priority = call_settings().priority};
  std::vector<Array> results = decompose();
  program_.composites.push_back({.call = std::move(call), .results = refs_of(results), .position = steps_});
  return results;
}

Array Trace::constant(const Array& host, Device device, Where where) {
  return constants_->place(host, device, where);
}

Recorder::Draw Trace::next_draw(Device device) {
  if (!random_key_.defined()) {
    const TensorType type{.shape = {2}, .dtype = DType::int64, .device = device};
    random_key_ = ArrayAccess::wrap(
        {.type = type,
         .symbol = symbol_for(add_external(type, {.kind = External::Kind::random_key, .value = 0}))});
  }
  return {.key = to_device(random_key_, device), .offset = program_.draws++};
}

void Trace::depend_on(const std::shared_ptr<const Switch>& flag) {
  if (!executes_immediately) guards_.flags.try_emplace(flag, flag->load());
}

void Trace::label(std::function<Labels()> labels) {
  if (executes_immediately) {
    labelers_.push_back(std::move(labels));
  } else {
    add_labels(labels_, labels());
  }
}

void Trace::before_each_run(Hook hook, Where where) {
  if (executes_immediately) return hook(where);
  program_.hooks.push_back(std::move(hook));
}

void Trace::note_writes(Program& program) const {
  for (std::size_t i = 0; i < current_.size(); ++i) {
    External& external = program.externals[i];
    if (current_[i].now() == external.value) continue;
    external.written = {.value = current_[i].now(), .shape = program.values[external.value].shape};
  }
}

void Trace::name_externals(Program& program) const {
  std::unordered_map<const Storage*, std::string> labels = labels_;
  for (const std::function<Labels()>& labeler : labelers_) add_labels(labels, labeler());
  for (External& external : program.externals) {
    if (const auto found = labels.find(external.storage.get()); found != labels.end())
      external.name = found->second;
  }
}

const TensorType& Trace::type_of(const Storage& storage, const Program& program) const {
  return program.values[program.externals[captured_.at(&storage)].value];
}

Program Trace::finish(std::span<const Array> results) {
  const RecordingScope scope(shared_from_this());
  for (std::size_t i = 0; i < results.size(); ++i)
    require(results[i].defined(), "result {} is an undefined Array", i + 1);
  std::vector<ValueRef> refs = refs_of(results);
  Program program = program_;
  program.results = std::move(refs);
  if (nan_reports.earliest.defined()) {
    program.results.push_back(program.whole(value_of(nan_reports.earliest)));
    program.nan_reports = nan_reports.texts;
  }
  note_writes(program);
  name_externals(program);
  return program;
}

std::optional<ValueRef> Trace::take_nan_finding() {
  if (!nan_reports.earliest.defined()) return std::nullopt;
  program_.nan_reports = std::move(nan_reports.texts);
  return program_.whole(value_of(std::exchange(nan_reports.earliest, {})));
}

Program Trace::take_program() {
  random_key_ = {};
  program_.steps.resize(steps_);
  note_writes(program_);
  return std::move(program_);
}

std::vector<Trace::Twin> Trace::take_twins() {
  std::vector<Twin> twins;
  twins.reserve(twins_.size());
  for (auto& [address, twin] : twins_) twins.push_back(std::move(twin));
  twins_.clear();
  return twins;
}

}  // namespace sluice::detail
