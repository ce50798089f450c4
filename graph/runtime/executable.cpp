#include "graph/runtime/executable.h"

#include <fmt/format.h>

#include <algorithm>
#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "engine/support/fork.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/core/lazy_copy.h"
#include "ops/core/recorder.h"
#include "ops/core/view.h"
#include "ops/debug/findings.h"
#include "ops/random/random.h"

namespace sluice::detail {
namespace {

/// A captured array may have gained an edge since it was traced, by a differentiated write. That
/// edge does not describe what a run writes.
void note_write(Versions& versions) {
  const std::uint64_t version = ++versions.current;
  if (versions.differentiated != 0) versions.differentiated = version;
}

Device user_of(const Plan& plan, std::size_t base) {
  for (const Segment& segment : plan.segments) {
    if (!segment.device.is_gpu()) continue;
    for (const Segment::BaseUse& use : segment.uses) {
      if (use.base == base) return segment.device;
    }
  }
  return cpu();
}

}  // namespace

Executable::Executable(Plan plan, std::shared_ptr<SharedArenas> arenas, ResultEdges edges)
    : shared_(std::make_shared<SharedPlan>(std::move(plan))),
      plan_(&shared_->plan),
      edges_(std::move(edges)),
      arenas_(std::move(arenas)) {
  for (const External& external : plan_->program.externals) {
    if (external.kind == External::Kind::argument) arguments_.push_back(&external);
    if (external.kind == External::Kind::captured) captured_[external.storage.get()] = &external;
  }
  for (std::size_t base = plan_->first_result(); base < plan_->first_side_buffer(); ++base) {
    result_users_.push_back(user_of(*plan_, base));
  }
}

void Executable::check_arguments(std::span<const Array> arguments) const {
  require(active_recorder() == nullptr, "it cannot be called while another graph is being recorded");
  require(arguments.size() == arguments_.size(), "it takes {} inputs, but got {}", arguments_.size(),
          arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const External& external = *arguments_[i];
    require(arguments[i].defined() && !arguments[i].is_symbolic(), "{} has no values", external.name);
    const ArrayData& given = data_of(arguments[i]);
    const TensorType wanted = plan_->program.values[external.value].with(Layout::row_major);
    if (given.type.with(Layout::row_major) != wanted) {
      throw Error(fmt::format("{} must be {}, but is {}", external.name, to_string(wanted),
                              to_string(given.type.with(Layout::row_major))));
    }

    // The plan takes its externals to be distinct, which matters once one of them is written.
    const auto check_alias = [&](const External& other) {
      require(!external.written.has_value() && !other.written.has_value(),
              "{} shares its storage with another array that the graph uses, and one of them is written in "
              "place; pass a copy, or pass their base once and index it inside",
              external.name);
    };
    if (const auto other = captured_.find(given.holder().storage.get()); other != captured_.end())
      check_alias(*other->second);
    for (std::size_t j = 0; j < i; ++j) {
      if (data_of(arguments[j]).shares_data_with(given)) check_alias(*arguments_[j]);
    }
  }
}

std::vector<Array> Executable::launch(std::vector<StoragePtr> externals, Where where) {
  refuse_forked_child(where);
  const Program& program = plan_->program;
  std::vector<WriteGuard> writing;
  writing.reserve(externals.size());
  for (std::size_t i = 0; i < externals.size(); ++i) {
    if (program.externals[i].written.has_value()) writing.emplace_back(externals[i]);
    materialize(externals[i]);
  }
  const auto run = std::make_shared<Run>(
      Run{.shared = shared_, .lease = arenas_->lease(*plan_), .storage = std::move(externals)});
  run->is_cheap = plan_->is_cheap && std::ranges::all_of(plan_->of_unknown_cost, &Kernel::is_quick);
  const std::vector<StoragePtr>& side_buffers = run->lease.side_buffers();
  if (plan_->captures > 0 && run->lease.side_buffers_last()) {
    std::call_once(keeping_, [&] { kept_side_buffers_ = side_buffers; });
  }
  run->storage.reserve(plan_->first_arena());
  std::vector<Array> results;
  for (const ValueRef& result : program.results) {
    run->storage.push_back(
        data_of(results.emplace_back(new_array(program.type_of(result), result_users_[results.size()])))
            .storage);
  }
  run->storage.insert(run->storage.end(), side_buffers.begin(), side_buffers.end());

  // Blocking on a full queue between two segments would keep the later from overlapping the earlier.
  const PushBatch together(default_scheduler());
  for (std::size_t index = 0; index < plan_->segments.size(); ++index)
    default_scheduler().push(make_segment_node(run, index, where));
  return results;
}

void Executable::check_for_nans(std::vector<Array>& results) const {
  if (plan_->program.nan_reports.empty()) return;
  throw_if_found(results.back(), plan_->program.nan_reports);
  results.pop_back();
}

std::vector<Array> Executable::run(std::span<const Array> arguments, Where where) {
  refuse_forked_child(where);
  checked_call("compiled graph", where, [&] {
    check_arguments(arguments);
    edges_.check(arguments);
    for (const std::function<void(Where)>& hook : plan_->program.hooks) hook(where);
  });
  const Program& program = plan_->program;

  std::vector<StoragePtr> externals;
  externals.reserve(plan_->first_arena());
  std::vector<Array> planned;  // the arguments, in their planned layouts
  for (const External& external : program.externals) {
    const TensorType& type = program.values[external.value];
    StoragePtr storage = external.storage;
    if (external.kind == External::Kind::argument) {
      storage =
          data_of(planned.emplace_back(in_layout(arguments[planned.size()], type.layout, where))).storage;
    } else if (external.kind == External::Kind::random_key) {
      storage = data_of(reserve_draws(program.draws, type.device, where)).storage;
    }
    if (external.written.has_value()) {
      finish_pending_reads(storage->versions);
      note_write(storage->versions);
    }
    externals.push_back(std::move(storage));
  }
  std::vector<Array> results = launch(std::move(externals), where);
  edges_.attach(arguments, results);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments_[i]->written.has_value()) continue;
    ArrayData& argument = data_of(root_of(arguments[i]));
    if (!argument.shares_data_with(data_of(planned[i]))) {
      Array target = alias_of(arguments[i]);
      target.assign(planned[i], where);
    }
    if (argument.is_parameter || argument.edge.node == nullptr) continue;
    // The argument's tape edge no longer describes it, and the edges of its views are out of date.
    argument.edge = edges_.refusal({argument.edge});
    argument.versions().differentiated = argument.edge_version = argument.versions().current;
  }
  check_for_nans(results);
  return results;
}

}  // namespace sluice::detail
