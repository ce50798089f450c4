#include "graph/nn/module.h"

#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/nn/freeze.h>
#include <sluice/nn/module.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/ir/prefetch.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::nn {
namespace {

thread_local Where current_caller;
thread_local bool is_evaluating = false;

/// Returns the names of a module's parameters and buffers, or no names if the module has been destroyed.
detail::Recorder::Labels labels_of(const std::shared_ptr<const Module*>& module) {
  detail::Recorder::Labels labels;
  if (module == nullptr) return labels;
  for (Parameter& each : (*module)->parameters()) labels.emplace_back(each.value, std::move(each.name));
  for (Buffer& each : (*module)->buffers()) labels.emplace_back(each.value, std::move(each.name));
  return labels;
}

}  // namespace

struct Module::State {
  struct Child {
    std::string name;
    std::unique_ptr<Module> module;
    bool is_flat = false;
  };

  void claim(const std::string& name, Where where) {
    if (name.empty() || name.find('.') != std::string::npos) {
      throw Error(fmt::format("a name in a module must not be empty or hold a dot, but got {:?}", name),
                  where);
    }
    if (!names.insert(name).second) throw Error(fmt::format("the module already has a {:?}", name), where);
  }

  /// Prefetches this module's arrays and its child modules into the CPU cache, to speed up tracing.
  void prefetch() const {
    for (const Child& child : children) detail::prefetch_bytes(child.module.get());
    for (const Parameter& each : parameters) detail::prefetch_array(each.value);
    for (const Buffer& each : buffers) detail::prefetch_array(each.value);
    for (const Child& child : children) detail::prefetch_bytes(child.module->state_.get(), sizeof(State));
    for (const Parameter& each : parameters) detail::prefetch_storage(each.value);
    for (const Buffer& each : buffers) detail::prefetch_storage(each.value);
  }

  /// Gathers the parameters or the buffers of this module and all its descendants.
  template <typename Item>
  void collect(std::vector<Item> State::* list, const std::string& prefix, std::vector<Item>& items) const {
    for (const Item& item : this->*list) items.emplace_back(item).name.insert(0, prefix);
    for (const Child& child : children)
      child.module->state_->collect(list, child.is_flat ? prefix : prefix + child.name + ".", items);
  }

  void collect(const std::string& prefix, std::vector<detail::NamedModule>& modules) const {
    for (const Child& child : children) {
      modules.push_back({.name = prefix + child.name, .module = child.module.get()});
      child.module->state_->collect(prefix + child.name + ".", modules);
    }
  }

  /// The device is set if the module was constructed under an `OnDevice`.
  std::optional<Device> device =
      detail::call_settings().moves_operands ? detail::call_settings().device : std::nullopt;
  bool is_child = false;
  std::set<std::string> names;
  std::vector<Parameter> parameters;
  std::vector<Buffer> buffers;
  std::vector<Child> children;
  std::shared_ptr<detail::Switch> training = std::make_shared<detail::Switch>(true);
  std::shared_ptr<const Module*> address = std::make_shared<const Module*>();
};

Module::Module() : state_(std::make_unique<State>()) { *state_->address = this; }

Module::Module(Module&& other) noexcept : state_(std::move(other.state_)) {
  if (state_ != nullptr) *state_->address = this;
}

Module& Module::operator=(Module&& other) noexcept {
  state_ = std::move(other.state_);
  if (state_ != nullptr) *state_->address = this;
  return *this;
}

Module::~Module() = default;

struct Module::Call::Scopes {
  Scopes(std::shared_ptr<detail::Recorder> recorder, std::optional<Device> device)
      : recording(std::move(recorder)) {
    if (device.has_value()) placed.emplace(*device);
  }

  detail::RecordingScope recording;
  std::optional<OnDevice> placed;
};

Module::Call::Call(const Module& module, const Array& x, Where where)
    : module_(module), caller_before_(current_caller), input_(x) {
  if (module.state_ == nullptr) throw Error("the module has been moved from, and cannot be called", where);
  // What a layer computes from its parameters alone belongs to the input's graph too.
  std::shared_ptr<detail::Recorder> recorder =
      detail::checked_call("module", where, [&] { return detail::recorder_for({&x, 1}); });
  if (recorder != nullptr) module.state_->prefetch();
  // Only the outermost module labels arrays, since it knows the full paths of its children's arrays too.
  if (recorder != nullptr && (!module.state_->is_child || current_caller.line() == 0)) {
    recorder->label([address = std::weak_ptr(module.state_->address)] { return labels_of(address.lock()); });
  }
  const std::optional<Device> device = module.state_->device;
  if (recorder.get() != detail::active_recorder() || device.has_value())
    scopes_ = std::make_unique<Scopes>(std::move(recorder), device);
  if (device.has_value() && x.defined()) input_ = to_device(x, *device, where);
  current_caller = where;  // set last, as no destructor would restore it after a throw
}

Module::Call::~Call() { current_caller = caller_before_; }

Array Module::Call::output(Array value) const {
  detail::ModuleObserver::tell(module_, value, current_caller);
  return value;
}

Array Module::operator()(const Array& x, Where where) {
  const Call call(*this, x, where);
  return call.output(forward(call.input()));
}

Array Module::forward(const Array& /*x*/) {
  throw Error(
      "the module does not take one array and return one; call its own operator(), or override forward",
      caller());
}

Where Module::caller() { return current_caller; }

std::vector<Parameter> Module::parameters() const {
  std::vector<Parameter> all;
  state_->collect(&State::parameters, "", all);
  return all;
}

std::vector<Parameter> Module::parameters(const std::string& name, Where where) const {
  std::vector<Parameter> chosen = parameters();
  if (name.empty()) return chosen;
  std::vector<std::string> known;
  std::set<const detail::ArrayData*> owned;  // a flat child's parameters lack its name as a prefix
  for (const detail::NamedModule& each : detail::ModuleAccess::descendants(*this)) {
    known.push_back(each.name);
    if (each.name != name) continue;
    for (const Parameter& own : each.module->state_->parameters) owned.insert(&detail::data_of(own.value));
  }
  for (const Parameter& each : chosen) known.push_back(each.name);
  if (std::ranges::find(known, name) == known.end()) {
    detail::checked_call("module", where,
                         [&] { detail::throw_unknown_name("module or parameter", name, known); });
  }
  const std::string prefix = name + ".";
  std::erase_if(chosen, [&](const Parameter& each) {
    return each.name != name && !each.name.starts_with(prefix) &&
           !owned.contains(&detail::data_of(each.value));
  });
  return chosen;
}

Module& Module::child(const std::string& name, Where where) {
  return *detail::checked_call("module", where, [&] {
    std::vector<std::string> known;
    for (const detail::NamedModule& each : detail::ModuleAccess::descendants(*this)) {
      if (each.name == name) return each.module;
      known.push_back(each.name);
    }
    detail::throw_unknown_name("module", name, known);
  });
}

void Module::freeze(const std::string& name, Where where) {
  for (const Parameter& each : parameters(name, where)) {
    if (each.options.trainable) nn::freeze(each.value, where);
  }
}

void Module::unfreeze(const std::string& name, Where where) {
  for (const Parameter& each : parameters(name, where)) {
    if (each.options.trainable) nn::unfreeze(each.value, where);
  }
}

std::vector<Buffer> Module::buffers() const {
  std::vector<Buffer> all;
  state_->collect(&State::buffers, "", all);
  return all;
}

void Module::to(DType dtype, Where where) {
  detail::checked_call("to", where, [&] {
    detail::require(detail::active_recorder() == nullptr, "call it outside the compiled function");
    detail::require(dtype == DType::float32 || dtype == DType::float64,
                    "a module converts to float32 or float64, but got {}; for 16 bits, use MixedPrecision",
                    to_string(dtype));
    const detail::NoImplicitConversions placed;
    // Nothing changes until all the copies are queued. Arrays that share their storage go on sharing it.
    std::vector<std::pair<Array, Array>> changes;
    std::map<const detail::Storage*, Array> converted;
    const auto convert = [&](const Array& array) {
      if (!is_floating(array.dtype()) || array.dtype() == dtype) return;
      Array& values = converted[detail::data_of(array).storage.get()];
      if (!values.defined()) values = astype(detach(array), dtype, where);
      changes.emplace_back(array, values);
    };
    for (const Parameter& each : parameters()) convert(each.value);
    for (const Buffer& each : buffers()) convert(each.value);
    for (const auto& [array, values] : changes) {
      detail::ArrayData& data = detail::data_of(array);
      data.type = data.type.with(dtype).with(detail::data_of(values).type.layout);
      data.storage = detail::data_of(values).storage;
      data.on_drop = nullptr;
    }
  });
}

void Module::train(bool on) {
  if (const detail::Recorder* recorder = detail::active_recorder();
      recorder != nullptr && !recorder->executes_immediately)
    throw Error("a graph that is traced once could not repeat a change of mode; set it outside");
  *state_->training = on;
  for (const State::Child& child : state_->children) child.module->train(on);
}

bool Module::training() const {
  if (is_evaluating) return false;
  if (detail::Recorder* recorder = detail::active_recorder()) recorder->depend_on(state_->training);
  return *state_->training;
}

Array Module::add_parameter(const std::string& name, const Array& initial, const ParameterOptions& options,
                            Where where) {
  const bool is_tied =
      initial.defined() && detail::data_of(initial).is_parameter && detail::data_of(initial).view == nullptr;
  if (is_tied && !options.trainable) {
    throw Error(
        fmt::format(
            "{:?} would be tied to a parameter that is trainable; give it detach(parameter) for a copy",
            name),
        where);
  }
  const Array made = is_tied ? initial : parameter(initial, where);
  state_->claim(name, where);
  state_->parameters.push_back(
      {.name = name, .value = options.trainable ? made : detach(made), .options = options});
  return state_->parameters.back().value;
}

Array Module::add_buffer(const std::string& name, const Array& value, Where where) {
  const Array made = copy(detach(value, where), where);
  state_->claim(name, where);
  state_->buffers.push_back({.name = name, .value = made});
  return made;
}

Module& Module::add(const std::string& name, std::unique_ptr<Module> child, Where where) {
  if (child == nullptr) throw Error(fmt::format("the module {:?} is null", name), where);
  state_->claim(name, where);
  if (child->state_ != nullptr) child->state_->is_child = true;
  state_->children.push_back({.name = name, .module = std::move(child)});
  return *state_->children.back().module;
}

Array Sequential::forward(const Array& x) {
  Array y = x;
  for (const NamedLayer& layer : layers_) {
    try {
      y = (*layer.module)(y, caller());
    } catch (const Error& error) {
      throw Error(fmt::format("layer {:?}: {}", layer.name, error.what()));
    }
  }
  return y;
}

}  // namespace sluice::nn

namespace sluice::detail {

Evaluating::Evaluating() : before_(std::exchange(nn::is_evaluating, true)) {}
Evaluating::~Evaluating() { nn::is_evaluating = before_; }

std::vector<NamedModule> ModuleAccess::descendants(const nn::Module& root) {
  std::vector<NamedModule> modules;
  root.state_->collect("", modules);
  return modules;
}

std::weak_ptr<const nn::Module*> ModuleAccess::address(const nn::Module& module) {
  return module.state_->address;
}

void ModuleAccess::share(nn::Module& owner, nn::Parameter parameter) {
  owner.state_->parameters.push_back(std::move(parameter));
}

void ModuleAccess::share(nn::Module& owner, nn::Buffer buffer) {
  owner.state_->buffers.push_back(std::move(buffer));
}

nn::Module& ModuleAccess::add_flat(nn::Module& parent, std::string name, std::unique_ptr<nn::Module> child) {
  child->state_->is_child = true;
  parent.state_->children.push_back({.name = std::move(name), .module = std::move(child), .is_flat = true});
  return *parent.state_->children.back().module;
}

void ModuleAccess::place_like(nn::Module& module, const nn::Module& other) {
  module.state_->device = other.state_->device;
}

namespace {

thread_local ModuleObserver* newest = nullptr;

}  // namespace

ModuleObserver::ModuleObserver() : older_(std::exchange(newest, this)) {}

ModuleObserver::~ModuleObserver() {
  ModuleObserver** link = &newest;
  while (*link != nullptr && *link != this) link = &(*link)->older_;
  if (*link != nullptr) *link = older_;
}

void ModuleObserver::tell(const nn::Module& module, const Array& output, Where where) {
  for (ModuleObserver* each = newest; each != nullptr; each = each->older_) {
    if (output.defined()) each->see(module, output, where);
  }
}

}  // namespace sluice::detail
