#include "ops/indexing/indexing_cuda.h"

#include <bit>
#include <optional>

#include "ops/cuda/on_gpu.h"
#include "ops/ordering/ordering_cuda.h"

namespace sluice::detail::cuda {
namespace {

/// In the plain scatter, every part of a column scans all of the column's indices. This sorts them instead,
/// if there are several parts and many indices.
class SortingScatterKernel final : public ScatterKernel<OnGpu> {
 public:
  template <typename ScatterOp>
  SortingScatterKernel(const ScatterOp& op, const KernelRequest& request)
      : ScatterKernel(op, request), keyed_(picking_) {
    // Up to this many, a scan costs no more than CUB's several launches.
    constexpr std::int64_t kFewIndices = 512;
    if (picking_.count <= kFewIndices || parts_of_column() == 1 || indices_ > INT32_MAX ||
        !can_use_radix_sort(request.device))
      return;
    if (picking_.per_element) {
      keyed_.size *= picking_.outer * picking_.inner;
      keyed_.count = indices_;
      keyed_.outer = keyed_.inner = 1;
    }
    sort_ = {static_cast<int>(indices_),
             static_cast<int>(std::bit_width(static_cast<std::uint64_t>(keyed_.size - 1)))};
    std::size_t workspace = 0;
    const SortScratch scratch(workspace, sort_.count, sort_.workspace(request.device));
    if (workspace > request.workspace_limit) return;
    needs_.workspace = workspace;
    scratch_ = scratch;
  }

  void run(const KernelCall& call) const override {
    if (!scratch_.has_value()) return ScatterKernel::run(call);
    if (!check(call)) return;
    copy_table(call);
    const SortPairs pairs = scratch_->pairs(call);
    OnGpu::each(call, indices_, KeyByDestination{{picking_, call.input<std::int64_t>(1)}, pairs});
    const SortPairs sorted = scratch_->sort(call, sort_, pairs);
    for (const ScatterPass pass : passes_) {
      OnGpu::each_cell(call, keyed_.outer * keyed_.count, keyed_.inner,
                       ScatterRun{keyed_, pass, sorted, call.inputs[2], {call.outputs[0], dtype_}});
    }
  }

 private:
  /// Describes the scatter in terms of the keys.
  GatherShape keyed_;
  RadixSort sort_{};
  std::optional<SortScratch> scratch_;
};

const bool indexing_registered = register_indexing_kernels<OnGpu, TakeKernel<OnGpu>, SortingScatterKernel>();

}  // namespace
}  // namespace sluice::detail::cuda
