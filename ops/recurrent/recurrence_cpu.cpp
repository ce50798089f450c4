#include "ops/cpu/on_cpu.h"
#include "ops/matmul/parallel_gemm_cpu.h"
#include "ops/recurrent/cells_cpu.h"
#include "ops/recurrent/kernels.h"

namespace sluice::detail {
namespace {

/// Works like `RepeatedMatmul`, but packs the weight once for all time steps. With few rows, packing costs
/// about as much as the matmul.
class PackedMatmul {
 public:
  PackedMatmul(std::int64_t rows, const TensorType& weight, bool transposed, std::size_t& workspace)
      : call_(describe(rows, weight, transposed)),
        gemm_(call_),
        packed_(workspace, BlockedGemm(weight.dtype).packed_bytes(call_.shape.depth, call_.shape.columns)) {}

  [[nodiscard]] const void* prepare(const KernelCall& call, const void* weight) const {
    Matrix plain = call_.b;
    plain.data = weight;
    pack_in_parallel(plain, call_.shape.depth, call_.shape.columns, packed_.in(call.workspace));
    return packed_.in(call.workspace);
  }

  void run(const KernelCall& /*call*/, const void* x, const void* weight, void* result) const {
    GemmCall step = call_;
    step.a.data = x;
    step.b.data = weight;
    step.result.data = result;
    gemm_.run(step);
  }

 private:
  static GemmCall describe(std::int64_t rows, const TensorType& weight, bool transposed) {
    const GemmShape shape{rows, weight.shape[transposed ? 0 : 1], weight.shape[transposed ? 1 : 0]};
    const Matrix stored{nullptr, weight.dtype, weight.shape[1]};
    return {.shape = shape,
            .a = {nullptr, weight.dtype, shape.depth},
            .b = transposed ? stored.transposed() : stored,
            .result = {nullptr, weight.dtype, shape.columns},
            .is_packed = true};
  }

  GemmCall call_;
  ParallelGemm gemm_;
  Scratch packed_;
};

struct WithVectorCells : OnCpu {
  template <template <typename, Cell> class Step, typename T, Cell Kind>
  static void each_cell(const KernelCall& call, std::int64_t rows, std::int64_t columns,
                        const Step<T, Kind>& step, std::int64_t cost) {
    if constexpr (std::is_same_v<T, float>) {
      parallel_for(rows, grain_for(columns * cost),
                   [&](std::int64_t begin, std::int64_t end) { run_cells(step, begin, end); });
    } else {
      OnCpu::each_cell(call, rows, columns, step, cost);
    }
  }
};

const bool recurrence_registered = register_recurrence_kernels<WithVectorCells, PackedMatmul>();

}  // namespace
}  // namespace sluice::detail
