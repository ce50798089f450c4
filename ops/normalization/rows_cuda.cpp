#include "ops/normalization/rows_cuda.h"

#include "ops/cuda/fold_kernel.h"
#include "ops/normalization/rows.h"

namespace sluice::detail::cuda {
namespace {

/// This is the base class of the kernels whose first input has the rows.
class RowsKernel : public FoldKernel {
 protected:
  RowsKernel(const KernelRequest& request, std::int64_t length, FoldMethod method)
      : first_(request.inputs[0].dtype),
        second_(request.inputs.size() > 1 ? request.inputs[1].dtype : first_),
        result_(request.outputs[0].dtype) {
    tiling_ = tile_rows(request.inputs[0].shape.size() / length, length, method);
    needs_.workspace = fold_workspace<Standardize<1>>(tiling_);  // No reducer has a larger value.
  }

  /// Runs a reduction with a `Reducer` that is constructed from the rows, followed by `fields`.
  template <template <int> typename Reducer, typename... Fields>
  void fold_rows(const KernelCall& call, const Elements& values, Fields... fields) const {
    with_rows(tiling_, values, [&]<int Lanes>(const Rows<Lanes>& rows) {
      fold(*call.stream, tiling_, call.workspace, Reducer<Lanes>{rows, fields...});
    });
  }

  [[nodiscard]] Elements first(const KernelCall& call) const { return {call.inputs[0], first_}; }
  [[nodiscard]] Elements second(const KernelCall& call) const { return {call.inputs[1], second_}; }
  [[nodiscard]] Elements result(const KernelCall& call) const { return {call.outputs[0], result_}; }

 private:
  DType first_;
  DType second_;
  DType result_;
};

class RowwiseKernel final : public RowsKernel {
 public:
  RowwiseKernel(Rowwise op, const KernelRequest& request, FoldMethod method)
      : RowsKernel(request, request.inputs[0].shape[-1], method), op_(std::move(op)) {}

  void run(const KernelCall& call) const override {
    if (call.inputs.size() > 1)
      return fold_rows<RowGradient>(call, first(call), second(call),
                                    call.inputs.size() > 2 ? call.input(2) : nullptr, result(call));
    if (op_.function == RowFunction::standardize)
      return fold_rows<Standardize>(call, first(call), static_cast<float>(op_.epsilon), result(call),
                                    call.output(1));
    fold_rows<Softmax>(call, first(call), op_.function == RowFunction::log_softmax, result(call));
  }

 private:
  Rowwise op_;
};

class NormalizeKernel final : public RowsKernel {
 public:
  NormalizeKernel(const Normalize& op, const KernelRequest& request, FoldMethod method)
      : RowsKernel(request, request.inputs[1].shape.size(), method),
        epsilon_(static_cast<float>(op.epsilon)),
        centres_(op.centres),
        of_addend_(request.inputs.back().dtype),
        of_sum_(request.outputs.back().dtype) {}

  void run(const KernelCall& call) const override {
    if (call.inputs.size() > 3) {
      return fold_rows<Standardize>(call, {call.outputs[2], of_sum_}, epsilon_, result(call), call.output(1),
                                    call.input(1), call.input(2), centres_, first(call),
                                    Elements{call.inputs[3], of_addend_});
    }
    fold_rows<Standardize>(call, first(call), epsilon_, result(call),
                           call.outputs.size() > 1 ? call.output(1) : nullptr, call.input(1), call.input(2),
                           centres_);
  }

 private:
  float epsilon_;
  bool centres_;
  DType of_addend_;
  DType of_sum_;
};

class NormalizeBackwardKernel final : public RowsKernel {
 public:
  NormalizeBackwardKernel(const NormalizeBackward& op, const KernelRequest& request, FoldMethod method)
      : RowsKernel(request, request.inputs[2].shape.size(), method), centres_(op.centres) {}

  void run(const KernelCall& call) const override {
    fold_rows<RowGradient>(call, first(call), second(call), call.input(3), result(call), call.input(2),
                           centres_);
  }

 private:
  bool centres_;
};

const bool rows_normalization_registered =
    register_fold<Rowwise, RowwiseKernel>({.floats = Floats::all}) &&
    register_fold<Normalize, NormalizeKernel>({.floats = Floats::all}) &&
    register_fold<NormalizeBackward, NormalizeBackwardKernel>({.floats = Floats::all});

}  // namespace
}  // namespace sluice::detail::cuda
