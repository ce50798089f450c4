#include <algorithm>
#include <optional>

#include "ops/core/kernel.h"
#include "ops/cpu/onednn.h"
#include "ops/matmul/matmul.h"

namespace sluice::detail {
namespace {

dnnl::memory::desc matrix(std::int64_t rows, std::int64_t columns, bool transposed = false) {
  using Tag = dnnl::memory::format_tag;
  return {{rows, columns}, dnnl::memory::data_type::f32, transposed ? Tag::ba : Tag::ab};
}

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Matmul& op, const KernelRequest& request)
      : op_(op), rows_(request.outputs[0].shape[0]), columns_(request.outputs[0].shape[1]) {
    const std::int64_t depth = request.inputs[0].shape[op.transpose_a ? 0 : 1];
    if (depth == 0) return;
    const dnnl::memory::desc bias =
        op.has_bias(request.inputs.size()) ? matrix(1, columns_) : dnnl::memory::desc();
    product_.emplace(
        dnnl::matmul::primitive_desc(onednn_engine(), matrix(rows_, depth, op.transpose_a),
                                     matrix(depth, columns_, op.transpose_b), bias, matrix(rows_, columns_),
                                     onednn_attributes(op.adds, op.relu)),
        needs_.workspace);
  }

  void run(const KernelCall& call) const override {
    const float* bias = op_.has_bias(call.inputs.size()) ? call.input(2) : nullptr;
    if (op_.adds && call.inputs.back() != call.outputs[0]) {
      std::copy_n(call.input(call.inputs.size() - 1), rows_ * columns_, call.output(0));
    }
    if (product_.has_value()) {
      product_->run({{DNNL_ARG_SRC, call.input(0)},
                     {DNNL_ARG_WEIGHTS, call.input(1)},
                     {DNNL_ARG_BIAS, bias},
                     op_.relu ? OnednnStep::no_slope(op_.adds) : OnednnStep::Argument{},
                     {DNNL_ARG_DST, call.output(0)}},
                    call.workspace);
      return;
    }
    for (std::int64_t i = 0; i < rows_ * columns_; ++i)
      call.output(0)[i] = bias == nullptr ? 0 : bias[i % columns_];
  }

 private:
  Matmul op_;
  std::int64_t rows_;
  std::int64_t columns_;
  /// None if there is nothing to sum.
  std::optional<OnednnStep> product_;
};

const bool registered = register_kernel<Matmul, MatmulKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
