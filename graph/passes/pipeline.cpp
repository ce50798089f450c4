// Defines the pass pipeline that compiled functions, graphs and predictors share.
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
  run_passes(
      program,
      {
          {true, [](Program& recorded) { lower_composites(recorded, &CompositeCall::has_kernel); }},
          {compile.fuse, eliminate_common_subexpressions},
          {compile.fuse, fuse_epilogues},
          {compile.fuse, fold_batch_norms},
          {compile.fuse, fuse_epilogues},  // a convolution that has absorbed a batch norm can take more
          {options.quantize != nullptr, options.quantize},
          {is_frozen, use_packed_weights},
          {compile.fuse, fuse_elementwise},
          {true,
           [&](Program& fused) {
             assign_layouts(fused, is_frozen ? find_constants(fused) : std::vector<bool>());
           }},
          {is_frozen, [&](Program& prepared) { options.frozen->fold_constants(prepared, options.where); }},
      });
  hoist_updates(program);
  gather_small_kernels(program);

  // A memory budget tries several schedules, and each schedule goes through these passes.
  const auto place = [&](Program scheduled) {
    if (compile.fuse) fuse_sums_into_norms(scheduled);
    if (compile.replay) stabilize_addresses(scheduled);
    separate_outputs(scheduled);
    return place_in_memory(std::move(scheduled), compile.merge_nodes);
  };
  Plan plan = compile.memory_budget == 0 ? place(std::move(program))
                                         : fit_budget(std::move(program), compile.memory_budget, place);
  form_launches(plan, compile.replay);
  return plan;
}

}  // namespace sluice::detail
