#include "ops/cuda/fold_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ops/cuda/trial/trial.h"

namespace sluice::detail::cuda {
namespace {

/// Describes everything that a shape decides about the code that runs, apart from the loops' trip counts.
std::string variant_of(const Tiling& tiling) {
  return fmt::format("{} lanes, {} {} outputs of {} threads, {}", tiling.lanes, tiling.width,
                     tiling.across_outputs ? "interleaved" : "consecutive", tiling.depth,
                     tiling.parts == 1 ? "whole" : "in parts");
}

}  // namespace

std::unique_ptr<Kernel> choose_fold(const Op& op, const KernelRequest& request, const FoldOptions& options,
                                    const std::function<std::unique_ptr<FoldKernel>(FoldMethod)>& make) {
  FoldMethod method = is_enabled(FastPath::cooperative) ? options.best : FoldMethod::shuffles;
  if (!is_enabled(FastPath::shuffles)) method = FoldMethod::serial;
  const auto next = [&]() -> Candidate {
    if (method == FoldMethod::serial) return {};
    std::unique_ptr<FoldKernel> kernel = make(method);
    const Tiling tiling = kernel->tiling();
    const bool is_cooperative = method == FoldMethod::cooperative && tiling.parts > 1;
    method = is_cooperative ? FoldMethod::shuffles : FoldMethod::serial;
    return {std::move(kernel), is_cooperative ? FastPath::cooperative : FastPath::shuffles,
            variant_of(tiling)};
  };
  // Inputs are biased since a mean near 0 has no relative precision. The slack covers drift in serial sums.
  constexpr double kLowestInput = -0.5;
  const double slack = std::clamp(static_cast<double>(request.inputs[0].shape.size()) / 0x1p25, 1.0, 50.0);
  return choose_kernel(op, request,
                       {.next = next,
                        .plain = [&](std::int64_t /*stride*/) { return make(FoldMethod::serial); },
                        .depends_on_shapes = options.best == FoldMethod::cooperative,
                        .labels = options.labels,
                        .lowest_input = kLowestInput,
                        .slack = slack});
}

}  // namespace sluice::detail::cuda
