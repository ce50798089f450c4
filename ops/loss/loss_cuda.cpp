#include "ops/loss/loss_cuda.h"

#include "ops/core/kernel.h"
#include "ops/loss/loss.h"

namespace sluice::detail::cuda {
namespace {

/// What the kernels that take (scores, labels) share.
class RowKernel : public Kernel {
 protected:
  explicit RowKernel(const KernelRequest& request)
      : tiling_(plan_tiling({.outputs = request.inputs[0].shape[0],
                             .terms = request.inputs[0].shape[1],
                             .across_outputs = false,
                             .max_parts = kMaxSpreadParts})),
        integer_labels_(request.inputs[1].dtype == DType::int64) {}

  [[nodiscard]] const Tiling& tiling() const { return tiling_; }
  [[nodiscard]] LabelledRows rows(const KernelCall& call) const {
    return {tiling_.terms, integer_labels_, call.input(0), call.inputs[1]};
  }

 private:
  Tiling tiling_;
  bool integer_labels_;
};

class CrossEntropyKernel final : public RowKernel {
 public:
  CrossEntropyKernel(const CrossEntropy& /*op*/, const KernelRequest& request) : RowKernel(request) {
    needs_ = {.workspace = fold_workspace<SoftmaxLoss>(tiling()), .checks_values = true};
  }

  void run(const KernelCall& call) const override {
    fold(*call.stream, tiling(), call.workspace,
         SoftmaxLoss{rows(call), call.output(0), call.output(1), &call.fault->raised, &call.fault->value});
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return bad_label_message(fault.value, tiling().terms);
  }
};

class InTopKKernel final : public RowKernel {
 public:
  InTopKKernel(const InTopK& op, const KernelRequest& request) : RowKernel(request), k_(op.k) {
    needs_.workspace = fold_workspace<RankLabel>(tiling());
  }

  void run(const KernelCall& call) const override {
    fold(*call.stream, tiling(), call.workspace, RankLabel{rows(call), k_, call.output(0)});
  }

 private:
  int k_;
};

const bool registered = register_kernel<CrossEntropy, CrossEntropyKernel>(Device::Kind::gpu) &&
                        register_kernel<InTopK, InTopKKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
