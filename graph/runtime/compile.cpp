// A compiled function traces at every call, and finds its plan by the trace's fingerprint.
#include <fmt/format.h>
#include <sluice/compile.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "engine/support/fork.h"
#include "graph/ir/fingerprint.h"
#include "graph/plan/plan.h"
#include "graph/runtime/plan_cache.h"
#include "graph/runtime/run_time_numbers.h"
#include "graph/runtime/traced_call.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"

namespace sluice::detail {
namespace {

/// Finds the captured arrays that are new at every call, as `h` is in `h = h + x`. A CUDA graph holds the
/// addresses of the others, and would never be replayed if it held these.
class ChangingCaptures {
 public:
  /// Returns whether it has found more captured arrays that keep changing.
  bool observe(const Program& program) {
    seen_.resize(program.externals.size());
    bool has_found = false;
    for (std::size_t i = 0; i < seen_.size(); ++i) {
      const External& external = program.externals[i];
      Seen& seen = seen_[i];
      if (external.kind != External::Kind::captured || seen.changes == kEnough) continue;
      if (!seen.storage.owner_before(external.storage) && !external.storage.owner_before(seen.storage)) {
        seen.changes = 0;
        continue;
      }
      seen.storage = external.storage;
      has_found |= ++seen.changes == kEnough;
    }
    return has_found;
  }

  void make_arguments(Program& program) const {
    for (std::size_t i = 0; i < seen_.size(); ++i) {
      if (seen_[i].changes == kEnough) program.externals[i].kind = External::Kind::argument;
    }
  }

 private:
  static constexpr int kEnough = 4;
  struct Seen {
    std::weak_ptr<Storage> storage;
    /// Counts the consecutive calls in which the storage has changed.
    int changes = 0;
  };
  std::vector<Seen> seen_;
};

bool has_effects(const Program& program) {
  return !program.results.empty() || std::ranges::any_of(program.externals, [](const External& each) {
    return each.written.has_value();
  }) || std::ranges::any_of(program.steps, [](const Step& step) { return step.op->traits().communicates; });
}

using Body = CompiledFunction::Body;
using Lock = std::unique_lock<std::recursive_mutex>;

/// Runs a function by tracing it at every call.
class TracingRunner {
 public:
  TracingRunner(PlanCache& plans, const CompileOptions& options) : plans_(plans), options_(options) {}

  std::vector<Array> call(const Body& body, std::span<const Array> arguments, Lock& lock, Where where) {
    TracedCall traced(arguments, history_, where);
    std::vector<Array> results;
    try {
      const RecordingScope scope(traced.trace());
      results = body(traced.take_arguments());
      checked_call("compile", where, [&] { check_results(results); });
    } catch (...) {
      // Run what eager code would have run so far, so that a rebound handle is not left symbolic.
      results.clear();
      const Program& program = traced.close({});
      if (has_effects(program)) {
        run(traced, program, lock, false, where);
      } else {
        traced.deliver({}, options_);
      }
      throw;
    }
    run(traced, traced.close(results), lock, true, where);
    return results;
  }

 private:
  struct Entry final : CachedPlan {
    explicit Entry(const Fingerprint& print) : CachedPlan(print.structure), numbers(print.numbers) {}

    RunTimeNumbers numbers;
    ChangingCaptures changing;
    /// Maps each of the plan's externals to its index in a list of the trace's externals followed by the
    /// run-time number operands.
    std::vector<std::size_t> sources;
  };

  static void check_results(std::span<const Array> results) {
    recorder_for(results);  // throws unless the results belong to this trace
    for (std::size_t i = 0; i < results.size(); ++i)
      require(results[i].defined(), "result {} is an undefined Array", i + 1);
  }

  /// Queueing the run may wait for room in the engine, so this unlocks first, unless the next trace could
  /// then meet an array that is still symbolic.
  void run(TracedCall& traced, const Program& program, Lock& lock, bool checks_for_nans, Where where) {
    take_fingerprint(program, print_);
    const std::shared_ptr<const Entry> plan = plan_for(*traced.trace(), program, where);
    std::vector<StoragePtr> numbers;
    plan->numbers.add_operands(print_.numbers, numbers, where);
    std::vector<StoragePtr> externals;
    externals.reserve(plan->executable->plan().first_arena());
    const std::size_t count = program.externals.size();
    for (const std::size_t source : plan->sources)
      externals.push_back(source < count ? program.externals[source].storage : numbers[source - count]);
    traced.recycle();
    if (!traced.touches_handles()) lock.unlock();
    std::vector<Array> results = plan->executable->launch(std::move(externals), where);
    traced.deliver(results, options_);
    if (checks_for_nans) plan->executable->check_for_nans(results);
  }

  std::shared_ptr<Entry> plan_for(const Trace& trace, const Program& program, Where where) {
    std::shared_ptr<Entry> known = std::static_pointer_cast<Entry>(plans_.find(print_.structure));
    if (known == nullptr) return add(std::make_shared<Entry>(print_), trace, program, where);
    const bool captures_change = known->executable->plan().captures > 0 && known->changing.observe(program);
    if (!captures_change && known->numbers.covers(print_.numbers)) return known;
    auto wider = std::make_shared<Entry>(*known);  // the old entry stays intact if planning throws
    wider->numbers.widen(print_.numbers);
    return add(std::move(wider), trace, program, where);
  }

  std::shared_ptr<Entry> add(std::shared_ptr<Entry> entry, const Trace& trace, Program program, Where where) {
    trace.name_externals(program);
    entry->changing.make_arguments(program);
    entry->numbers.rewrite(program);
    std::unordered_map<ValueId, std::size_t> places;
    for (External& external : program.externals) {
      places.emplace(external.value, places.size());
      external.storage = nullptr;  // or the plan would keep a replaced model alive
    }
    checked_call("compile", where, [&] { plans_.add(entry, std::move(program), {.compile = options_}); });
    entry->sources.clear();
    for (const External& external : entry->executable->plan().program.externals)
      entry->sources.push_back(places.at(external.value));
    return entry;
  }

  PlanCache& plans_;
  const CompileOptions options_;
  CallHistory history_;
  /// Holds the fingerprint of the latest trace.
  Fingerprint print_;
};

/// Runs a function under `trace_once`. Any change of signature traces again, even a change back, so no call
/// sees older state than the one before.
class TraceOnceRunner {
 public:
  TraceOnceRunner(PlanCache& plans, const CompileOptions& options) : plans_(plans), options_(options) {}

  std::vector<Array> call(const Body& body, std::span<const Array> arguments,
                          const std::string& plain_arguments, Lock& lock, Where where) {
    Signature signature{.plain_arguments = plain_arguments};
    for (const Array& argument : arguments) signature.arguments.push_back(data_of(argument).type);
    if (last_signature_ != signature || !guards_.hold()) {
      last_signature_.reset();
      trace(body, signature, where);
      last_signature_ = std::move(signature);
    }
    const PlanPtr plan = plans_.latest(where);
    lock.unlock();
    return plan->executable->run(arguments, where);
  }

 private:
  /// Holds what a call must share with the previous call to skip tracing.
  struct Signature {
    std::string plain_arguments;
    std::vector<TensorType> arguments{};
    bool taping = is_taping();
    Device device = default_device();
    bool moves_operands = call_settings().moves_operands;
    DType precision = call_settings().precision;
    Numerics settings = numerics();
    bool is_watched = detects_nans();
    friend bool operator==(const Signature&, const Signature&) = default;
  };

  void trace(const Body& body, const Signature& signature, Where where) {
    const auto trace = std::make_shared<Trace>(TraceOptions{.reports_nans = true, .constants = &constants_});
    Program program;
    ResultEdges edges;
    {
      const RecordingScope scope(trace);
      const std::vector<Array> arguments = trace->add_arguments(signature.arguments, "argument");
      const std::vector<Array> results = body(arguments);
      program = checked_call("compile", where, [&] { return trace->finish(results); });
      edges = ResultEdges(*trace, results, where);
    }
    guards_ = trace->guards();
    if (trace->has_named_arrays()) {
      throw Error(
          "compile: an array has left the function through a captured handle, which trace_once could not "
          "repeat; assign() it to an array that was made outside",
          where);
    }

    // Such a plan holds its captured arrays, so their addresses are not reused.
    std::string key = exact_fingerprint(program) + (signature.taping ? "taped" : "");
    for (const External& external : program.externals)
      key += fmt::to_string(fmt::ptr(external.storage.get()));
    for (const Guards::Parameter& each : guards_.parameters) key += each.is_frozen ? 'f' : 't';
    if (plans_.find(key) != nullptr) return;
    checked_call("compile", where, [&] {
      plans_.add(std::make_shared<CachedPlan>(std::move(key)), std::move(program), {.compile = options_},
                 std::move(edges));
    });
  }

  PlanCache& plans_;
  const CompileOptions options_;
  HostConstants constants_;
  /// The latest plan is valid while the signature matches and the guards hold.
  std::optional<Signature> last_signature_;
  Guards guards_;
};

}  // namespace

struct CompiledFunction::State {
  explicit State(const CompileOptions& options)
      : traces_once(options.trace_once), tracing(plans, options), once(plans, options) {}

  const bool traces_once;
  PlanCache plans;
  /// Guards the runners. It is held while tracing too, so the function never runs on two threads at once.
  std::recursive_mutex mutex;
  TracingRunner tracing;
  TraceOnceRunner once;
};

CompiledFunction::CompiledFunction(const CompileOptions& options)
    : state_(std::make_shared<State>(options)) {}

std::vector<Array> CompiledFunction::run(const Body& body, std::span<const Array> arguments,
                                         const std::string& plain_arguments, Where where) const {
  refuse_forked_child(where);
  const std::shared_ptr<Recorder> outer = checked_call("compiled function", where, [&] {
    for (std::size_t i = 0; i < arguments.size(); ++i)
      require(arguments[i].defined(), "argument {} is an undefined Array", i + 1);
    return recorder_for(arguments);
  });
  if (outer != nullptr) {  // inside another graph, the function is inlined
    const RecordingScope scope(outer);
    return body(arguments);
  }
  Lock lock(state_->mutex);
  return state_->traces_once ? state_->once.call(body, arguments, plain_arguments, lock, where)
                             : state_->tracing.call(body, arguments, lock, where);
}

std::size_t CompiledFunction::plans_made() const { return state_->plans.plans_made(); }
MemoryPlan CompiledFunction::memory_plan(Where where) const {
  return state_->plans.latest(where)->executable->plan().memory;
}
std::string CompiledFunction::dump(DumpFormat format, Where where) const {
  return detail::dump(state_->plans.latest(where)->executable->plan(), format);
}

}  // namespace sluice::detail
