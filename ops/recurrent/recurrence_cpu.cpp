#include "ops/cpu/on_cpu.h"
#include "ops/cpu/onednn.h"
#include "ops/recurrent/cells_cpu.h"
#include "ops/recurrent/kernels.h"

namespace sluice::detail {
namespace {

using Tag = dnnl::memory::format_tag;

dnnl::memory::desc matrix(std::int64_t rows, std::int64_t columns, Tag order) {
  return {{rows, columns}, dnnl::memory::data_type::f32, order};
}

/// Works like `RepeatedMatmul`, but packs the weight once for all time steps. With few rows, packing costs
/// about as much as the matmul.
class PackedMatmul {
 public:
  PackedMatmul(std::int64_t rows, const TensorType& weight, bool transposed, std::size_t& workspace)
      : PackedMatmul(rows,
                     matrix(weight.shape[transposed ? 1 : 0], weight.shape[transposed ? 0 : 1],
                            transposed ? Tag::ba : Tag::ab),
                     workspace) {}

  [[nodiscard]] const void* prepare(const KernelCall& call, const void* weight) const {
    pack_.run({{DNNL_ARG_FROM, weight}, {DNNL_ARG_TO, packed_.in(call.workspace)}}, call.workspace);
    return packed_.in(call.workspace);
  }
  void run(const KernelCall& call, const void* x, const void* weight, void* result) const {
    multiply_.run({{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DST, result}}, call.workspace);
  }

 private:
  PackedMatmul(std::int64_t rows, const dnnl::memory::desc& plain, std::size_t& workspace)
      : PackedMatmul(describe(rows, plain.get_dims()[0], plain.get_dims()[1]), plain, workspace) {}
  PackedMatmul(const dnnl::matmul::primitive_desc& product, const dnnl::memory::desc& plain,
               std::size_t& workspace)
      : multiply_(product, workspace),
        pack_(onednn_reorder(plain, product.weights_desc()), workspace),
        packed_(workspace, product.weights_desc().get_size()) {}

  static dnnl::matmul::primitive_desc describe(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
    return onednn_description<dnnl::matmul>(matrix(rows, depth, Tag::ab), matrix(depth, columns, Tag::any),
                                            matrix(rows, columns, Tag::ab), onednn_attributes());
  }

  OnednnStep multiply_;
  OnednnStep pack_;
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

const bool registered = register_recurrence_kernels<WithVectorCells, PackedMatmul>();

}  // namespace
}  // namespace sluice::detail
