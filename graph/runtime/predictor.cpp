#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/ops/movement.h>
#include <sluice/predictor.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "graph/ir/fingerprint.h"
#include "graph/ir/trace.h"
#include "graph/nn/module.h"
#include "graph/passes/inference/calibration.h"
#include "graph/passes/inference/constant_folding.h"
#include "graph/passes/inference/fidelity.h"
#include "graph/plan/plan.h"
#include "graph/runtime/called_modules.h"
#include "graph/runtime/plan_cache.h"
#include "graph/runtime/predictor_hooks.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"

namespace sluice {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)
using Signature = std::vector<TensorType>;

constexpr std::string_view kName = "Predictor";

Signature signature_of(const std::vector<Array>& inputs) {
  require(active_recorder() == nullptr, "it cannot be used while a graph is being recorded");
  Signature signature;
  for (const Array& input : inputs) {
    require(input.defined() && !input.is_symbolic(), "input {} has no values", signature.size() + 1);
    signature.push_back(data_of(input).type.with(Layout::row_major));
  }
  return signature;
}

std::string key_of(const Signature& signature) {
  std::string key;
  for (const TensorType& type : signature) append_identity(key, type);
  return key;
}

Predictor::Function function_of(nn::Module& module, Where where) {
  return [&module, where](const std::vector<Array>& inputs) { return std::vector{module(inputs[0], where)}; };
}

}  // namespace

class Predictor::State final : private PredictorHooks {
 public:
  /// Transforms each program after fusion.
  using Pass = std::function<void(Program&)>;

  State(Function function, const std::vector<Array>& examples, const PredictorOptions& options, Pass pass,
        Where where, const nn::Module* owned = nullptr)
      : function_(std::move(function)),
        pass_(std::move(pass)),
        examples_(checked_call(kName, where, [&] { return signature_of(examples); })),
        settings_{.device = default_device(), .moves_operands = call_settings().moves_operands},
        precision_(options.precision),
        owned_(owned) {
    if (function_ == nullptr) throw Error("Predictor: the function is empty", where);
    try {
      const Scope scope(pass_ == nullptr ? this : nullptr);
      weights_ = plan_for(examples_, where)->executable->plan().program.constants;
    } catch (const Error&) {
      if (staged_models_.empty()) throw;
      runs_in_stages_ = true;
      constants_.donate({});
    }
    owned_ = nullptr;
    // Storage that has already expired was made by the function itself, and will be new at each trace.
    for (std::optional<std::weak_ptr<Storage>>& captured : first_captures_) {
      if (captured.has_value() && captured->expired()) captured.reset();
    }
  }

  std::vector<Array> run(std::vector<Array> inputs, Where where) {
    const Signature signature = checked_call(kName, where, [&] { return checked(signature_of(inputs)); });
    std::vector<TapeEdge> taped;
    for (const Array& input : inputs) {
      if (carries_gradient(input)) taped.push_back(data_of(as_recorded(input)).edge);
    }
    const NoGrad constant;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = to_device(inputs[i], signature[i].device, where);
    std::vector<Array> outputs = runs_in_stages_ ? run_in_stages(inputs, where)
                                                 : plan_for(signature, where)->executable->run(inputs, where);
    if (taped.empty()) return outputs;
    const TapeEdge refusal =
        barrier_edge(std::move(taped),
                     fmt::format("no gradient passes through the Predictor called at {}:{}; call the model "
                                 "itself, or detach the input",
                                 where.file_name(), where.line()));
    for (const Array& output : outputs) {
      if (is_floating(output.dtype())) data_of(output).edge = refusal;
    }
    return outputs;
  }

  [[nodiscard]] PlanPtr latest() const { return plans_.latest(Where::current()); }

  std::size_t weight_bytes() {
    const std::scoped_lock lock(planning_);
    return constants_.bytes();
  }

 private:
  /// Checks the signature against the examples, and returns it with the examples' devices.
  [[nodiscard]] Signature checked(Signature given) const {
    require(given.size() == examples_.size(), "the model takes {} inputs, but got {}", examples_.size(),
            given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      const TensorType& example = examples_[i];
      given[i].device = example.device;
      if (given[i].dtype == example.dtype && given[i].shape.rank() == example.shape.rank()) continue;
      throw Error(fmt::format("input {} must have the type and the rank of its example, {}, but is {}", i + 1,
                              to_string(example), to_string(given[i])));
    }
    return given;
  }

  PlanPtr plan_for(const Signature& signature, Where where) {
    std::string key = key_of(signature);
    if (PlanPtr known = plans_.find(key)) return known;
    const std::scoped_lock alone(planning_);
    if (PlanPtr made_meanwhile = plans_.find(key)) return made_meanwhile;
    require_modules("a new shape", where);
    const ScopedSettings callers;
    call_settings() = settings_;
    Program program = record(function_, signature, where);
    check_unchanged(program, where);
    return add_plan(std::move(key), std::move(program), where);
  }

  void require_modules(std::string_view user, Where where) const {
    if (modules_.are_in_place()) return;
    throw Error(fmt::format("Predictor: {} needs its model, which has been destroyed, moved or replaced; "
                            "move the model into the predictor, or leave it in place",
                            user),
                where);
  }

  PlanPtr add_plan(std::string key, Program program, Where where) {
    PlanPtr plan = std::make_shared<CachedPlan>(std::move(key));
    checked_call(kName, where, [&] {
      plans_.add(plan, std::move(program), {.frozen = &constants_, .quantize = pass_, .where = where});
    });
    return plan;
  }

  std::vector<Array> run_in_stages(const std::vector<Array>& inputs, Where where) {
    const std::scoped_lock alone(planning_);
    require_modules("a call whose shapes depend on values", where);
    const ScopedSettings callers;
    call_settings() = settings_;
    const Scope scope(this);
    const Evaluating evaluating;
    const MixedPrecision precision(precision_, where);
    return function_(inputs);
  }

  [[nodiscard]] bool wants_weights_of(const nn::Module& model) const override { return &model == owned_; }
  void take_weights(std::unordered_set<const Storage*> weights) override {
    constants_.donate(std::move(weights));
  }

  void admit(const nn::Module& model, std::shared_ptr<const void> graph, std::string state,
             Where where) override {
    if (!runs_in_stages_) modules_.add(model);
    if (staged_models_.try_emplace(std::move(graph), state).first->second == state) return;
    throw Error(
        "Predictor: its model's shapes depend on values, so it keeps no copy of the weights, and those have "
        "changed; make another",
        where);
  }

  std::vector<Array> run_stage(std::string key, const Function& stage, const std::vector<Array>& inputs,
                               Where where) override {
    const Signature signature = signature_of(inputs);
    key += key_of(signature);
    PlanPtr plan = plans_.find(key);
    if (plan == nullptr) plan = add_plan(std::move(key), record(stage, signature, where), where);
    return plan->executable->run(inputs, where);
  }

  /// A plan for a new shape must not mix the function's current numbers and arrays with the first plan's.
  /// They cannot be compared across shapes, so this retraces the examples. The first call stores their trace.
  void check_unchanged(const Program& program, Where where) {
    if (first_trace_.empty()) {
      first_trace_ = exact_fingerprint(program);
      for (const External& external : program.externals) first_captures_.emplace_back(external.storage);
      return;
    }
    const Program again = record(function_, examples_, where);
    bool is_same = exact_fingerprint(again) == first_trace_;
    for (std::size_t i = 0; is_same && i < first_captures_.size(); ++i) {
      const std::optional<std::weak_ptr<Storage>>& first = first_captures_[i];
      is_same = !first.has_value() || first->lock() == again.externals[i].storage;
    }
    if (is_same) return;
    throw Error(
        "Predictor: a new shape traces the model again, but its layers, numbers or arrays are no longer "
        "those "
        "that the predictor was made with; make another",
        where);
  }

  [[nodiscard]] Program record(const Function& function, const Signature& signature, Where where) {
    const auto trace = std::make_shared<Trace>(
        TraceOptions{.constants = signature == examples_ ? &host_constants_ : nullptr});
    const std::vector<Array> inputs = trace->add_arguments(signature, "input");
    const RecordingScope recording(trace);
    const NoGrad constant;
    const Evaluating evaluating;
    const MixedPrecision precision(precision_, where);
    std::vector<Array> outputs;
    modules_.watch([&] { outputs = function(inputs); });
    return checked_call(kName, where, [&] {
      require(!outputs.empty(), "the model returns nothing");
      Program program = trace->finish(outputs);
      for (const External& external : program.externals) {
        require(!external.written.has_value(), "the model writes into {} {}, which all threads would share",
                external.kind == External::Kind::argument ? "its input" : "the captured array",
                program.values[external.value].shape);
      }
      return program;
    });
  }

  const Function function_;
  const Pass pass_;
  const Signature examples_;
  /// These are the settings of the thread that made the predictor. They apply whichever thread plans.
  const CallSettings settings_;
  const DType precision_;
  /// While the predictor is being made, this points to the model if that was moved in.
  const nn::Module* owned_;
  PlanCache plans_;

  /// Guards the constants, and keeps the function from running on two threads at once.
  std::mutex planning_;
  CalledModules modules_;
  FrozenWeights constants_;
  /// These keep the examples' trace: its fingerprint, its externals, and the arrays made from host values.
  std::string first_trace_;
  std::vector<std::optional<std::weak_ptr<Storage>>> first_captures_;
  HostConstants host_constants_;
  /// Holds the first plan's constants, from which all other constants are computed.
  std::vector<ConstantPtr> weights_;

  bool runs_in_stages_ = false;
  /// Maps each graph that runs in stages to the state of its weights.
  std::map<std::shared_ptr<const void>, std::string> staged_models_;
};

Predictor::Predictor(Function function, const std::vector<Array>& examples, const PredictorOptions& options,
                     Where where)
    : state_(std::make_shared<State>(std::move(function), examples, options, nullptr, where)) {}

Predictor::Predictor(nn::Module& module, const Array& example, const PredictorOptions& options, Where where)
    : Predictor(function_of(module, where), std::vector{example}, options, where) {}

Predictor::Predictor(const Owner& owner, const std::vector<Array>& examples, const PredictorOptions& options,
                     Where where)
    : state_(std::make_shared<State>(owner.function, examples, options, nullptr, where, owner.model)) {}

Predictor::Predictor(std::shared_ptr<State> state) : state_(std::move(state)) {}

Predictor Predictor::quantized(Function function, const std::vector<std::vector<Array>>& batches,
                               const QuantizeOptions& options, Where where) {
  checked_call(kName, where, [&] {
    require(options.max_error > 0, "max_error must be above 0, but is {}", options.max_error);
    require(!batches.empty(), "quantising takes at least one calibration batch");
    for (const std::vector<Array>& batch : batches) {
      for (const TensorType& input : signature_of(batch))
        require(input.bytes() > 0, "a calibration batch has the empty input {}", input.shape);
    }
  });
  Calibration calibration;
  {
    State observer(function, batches[0], {}, [&](Program& program) { calibration.observe(program); }, where);
    for (std::size_t index = 0; index < batches.size(); ++index) {
      const std::vector<Array> histograms = observer.run(batches[index], where);
      checked_call(fmt::format("{}: calibration batch {}", kName, index + 1), where,
                   [&] { calibration.add(histograms); });
    }
  }
  calibration.finish(options);
  const auto state_with = [&](const Calibration& chosen) {
    const auto pass = [chosen](Program& program) {
      const bool is_empty = std::ranges::any_of(program.externals, [&](const External& external) {
        return external.kind == External::Kind::argument && program.values[external.value].bytes() == 0;
      });
      if (!is_empty) quantize(program, chosen);
    };
    return std::make_shared<State>(function, batches[0], PredictorOptions(), pass, where);
  };
  if (std::isinf(options.max_error)) return Predictor(state_with(calibration));

  constexpr std::size_t kMostChecked = 4;
  const NoGrad constant;
  std::vector<std::vector<Array>> references;
  auto best = std::make_shared<State>(function, batches[0], PredictorOptions(), nullptr, where);
  for (const std::vector<Array>& batch : std::span(batches).first(std::min(batches.size(), kMostChecked)))
    references.push_back(best->run(batch, where));
  checked_call(kName, where, [&] {
    limit_error(calibration, options.max_error, [&](const Calibration& tried) {
      std::shared_ptr<State> state = state_with(tried);
      std::vector<std::vector<Array>> outputs;
      for (std::size_t i = 0; i < references.size(); ++i) outputs.push_back(state->run(batches[i], where));
      const double error = output_error(outputs, references);
      if (error <= options.max_error) best = std::move(state);
      return error;
    });
  });
  return Predictor(best);
}

Predictor Predictor::quantized(nn::Module& module, const std::vector<Array>& batches,
                               const QuantizeOptions& options, Where where) {
  std::vector<std::vector<Array>> inputs;
  inputs.reserve(batches.size());
  for (const Array& batch : batches) inputs.push_back({batch});
  return quantized(function_of(module, where), inputs, options, where);
}

std::vector<Array> Predictor::operator()(const std::vector<Array>& inputs, Where where) const {
  return state_->run(inputs, where);
}

std::vector<Array> Predictor::operator()(std::initializer_list<Array> inputs, Where where) const {
  return state_->run(inputs, where);
}

Array Predictor::operator()(const Array& input, Where where) const {
  return std::move(state_->run({input}, where)[0]);
}

std::size_t Predictor::weight_bytes() const { return state_->weight_bytes(); }
MemoryPlan Predictor::memory_plan() const { return state_->latest()->executable->plan().memory; }
std::string Predictor::dump(DumpFormat format) const {
  return detail::dump(state_->latest()->executable->plan(), format);
}

}  // namespace sluice
