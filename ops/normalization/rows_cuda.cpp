#include "ops/normalization/rows_cuda.h"

#include "ops/cuda/fold_kernel.h"
#include "ops/normalization/rows.h"

namespace sluice::detail::cuda {
namespace {

class RowKernel final : public FoldKernel {
 public:
  RowKernel(Rowwise op, const KernelRequest& request, FoldMethod method) : op_(std::move(op)) {
    const Shape& x = request.inputs[0].shape;
    tiling_ = tile_rows(x.size() / x[-1], x[-1], method);
    needs_.workspace = fold_workspace<Standardize<1>>(tiling_);  // This reducer needs the most of the three.
  }

  void run(const KernelCall& call) const override {
    const auto launch = [&](const auto& reducer) { fold(*call.stream, tiling_, call.workspace, reducer); };
    with_rows(tiling_, call.input(0), [&]<int Lanes>(const Rows<Lanes>& first) {
      if (call.inputs.size() > 1)
        return launch(RowGradient<Lanes>{first, call.input(1),
                                         call.inputs.size() > 2 ? call.input(2) : nullptr, call.output(0)});
      if (op_.function == RowFunction::standardize)
        return launch(
            Standardize<Lanes>{first, static_cast<float>(op_.epsilon), call.output(0), call.output(1)});
      launch(Softmax<Lanes>{first, op_.function == RowFunction::log_softmax, call.output(0)});
    });
  }

 private:
  Rowwise op_;
};

const bool registered = register_fold<Rowwise, RowKernel>();

}  // namespace
}  // namespace sluice::detail::cuda
