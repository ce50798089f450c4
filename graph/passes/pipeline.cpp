// Defines the pass pipeline that compiled functions, graphs and predictors share.
#include "graph/passes/fusion/fusion.h"
#include "graph/passes/inference/constant_folding.h"
#include "graph/passes/passes.h"
#include "graph/passes/remat/remat.h"
#include "graph/plan/plan.h"

namespace sluice::detail {
namespace {

struct Pass {
  bool is_on;
  std::function<void(Program&)> run;
};

/// A pass may leave dead steps, which are removed before the next one.
void run_passes(Program& program, std::initializer_list<Pass> passes) {
  for (const auto& [is_on, run] : passes) {
    if (!is_on) continue;
    run(program);
    eliminate_dead_code(program);
  }
}

}  // namespace

Plan make_plan(Program program, const PassOptions& options) {
  const CompileOptions& compile = options.compile;
  const bool is_frozen = options.frozen != nullptr;
  const auto constants_of = [&](const Program& given) {
    return is_frozen ? find_constants(given) : std::vector<bool>();
  };
  // A budget can recompute an activation alone only if it is not part of a matmul.
  const bool has_budget = compile.memory_budget > 0;
  eliminate_dead_code(program);
  run_passes(
      program,
      {
          {compile.fuse, eliminate_common_subexpressions},
          {compile.fuse, fuse_epilogues},
          {compile.fuse, fold_batch_norms},
          {compile.fuse, fuse_epilogues},  // a convolution that has absorbed a batch norm can take more
          {options.quantize != nullptr, options.quantize},
          {is_frozen, use_packed_weights},
          {compile.fuse,
           [&](Program& given) { fuse_elementwise(given, {constants_of(given), !has_budget}); }},
          {true, [&](Program& fused) { assign_layouts(fused, constants_of(fused)); }},
          {is_frozen, [&](Program& prepared) { options.frozen->fold_constants(prepared, options.where); }},
      });
  hoist_updates(program);
  gather_small_kernels(program, has_budget);

  // A memory budget tries several schedules, and each schedule goes through these passes.
  const auto place = [&](Program scheduled, bool in_lanes = false) {
    if (compile.fuse) fuse_sums_into_norms(scheduled);
    if (compile.replay) stabilize_addresses(scheduled);
    const std::size_t allowance = in_lanes && compile.merge_nodes ? assign_lanes(scheduled) : 0;
    separate_outputs(scheduled);
    return place_in_memory(std::move(scheduled), compile.merge_nodes, allowance);
  };
  std::optional<Program> unplaced = has_budget ? std::optional(program) : std::nullopt;
  Plan plan = place(std::move(program), true);
  if (unplaced && plan.memory.arena > compile.memory_budget)
    plan = fit_budget(std::move(*unplaced), compile.memory_budget, place);
  form_launches(plan, compile.replay);
  return plan;
}

}  // namespace sluice::detail
