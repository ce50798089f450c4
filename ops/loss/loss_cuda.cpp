#include "ops/loss/loss_cuda.h"

#include "ops/cuda/fold_kernel.h"
#include "ops/cuda/on_gpu.h"
#include "ops/loss/ctc_kernel.h"
#include "ops/loss/loss.h"

namespace sluice::detail::cuda {
namespace {

/// This is the base class of the kernels that take (scores, labels).
class RowKernel : public FoldKernel {
 protected:
  RowKernel(const KernelRequest& request, FoldMethod method)
      : classes_(request.inputs[0].shape[1]),
        dtype_(request.inputs[0].dtype),
        integer_labels_(request.inputs[1].dtype == DType::int64) {
    tiling_ = tile_rows(request.inputs[0].shape[0], classes_, method);
  }

  /// Runs a reduction with a `Reducer` that is constructed from the rows, followed by `fields`.
  template <template <int> typename Reducer, typename... Fields>
  void fold_rows(const KernelCall& call, Fields... fields) const {
    with_rows(tiling_, {call.inputs[0], dtype_}, [&]<int Lanes>(const Rows<Lanes>& scores) {
      fold(*call.stream, tiling_, call.workspace,
           Reducer<Lanes>{{scores.length, classes_, integer_labels_, scores.values, call.inputs[1]},
                          fields...});
    });
  }

  std::int64_t classes_;
  DType dtype_;

 private:
  bool integer_labels_;
};

class CrossEntropyKernel final : public RowKernel {
 public:
  CrossEntropyKernel(const CrossEntropy& op, const KernelRequest& request, FoldMethod method)
      : RowKernel(request, method), of_losses_(request.outputs[0].dtype) {
    classes_ = op.classes.value_or(classes_);
    needs_ = {.workspace = fold_workspace<SoftmaxLoss<1>>(tiling_), .checks_values = true};
  }

  void run(const KernelCall& call) const override {
    fold_rows<SoftmaxLoss>(call, Elements{call.outputs[0], of_losses_}, Elements{call.outputs[1], dtype_},
                           &call.fault->raised, &call.fault->value);
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return bad_label_message(fault.value, classes_);
  }

 private:
  DType of_losses_;
};

class InTopKKernel final : public RowKernel {
 public:
  InTopKKernel(const InTopK& op, const KernelRequest& request, FoldMethod method)
      : RowKernel(request, method), k_(op.k) {
    needs_.workspace = fold_workspace<RankLabel<1>>(tiling_);
  }

  void run(const KernelCall& call) const override { fold_rows<RankLabel>(call, k_, call.output(0)); }

 private:
  int k_;
};

const bool loss_registered =
    register_fold<CrossEntropy, CrossEntropyKernel>({.floats = Floats::all, .labels = slots(1)}) &&
    register_kernel<CtcLoss, CtcKernel<OnGpu>>(OnGpu::kKind) &&
    register_fold<InTopK, InTopKKernel>({.labels = slots(1)});

}  // namespace
}  // namespace sluice::detail::cuda
