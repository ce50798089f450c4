#include <utility>

#include "graph/passes/passes.h"
#include "ops/convolution/convolution.h"
#include "ops/core/primitives.h"
#include "ops/elementwise/elementwise.h"
#include "ops/matmul/matmul.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail {
namespace {

class Folding {
 public:
  explicit Folding(Program& program) : program_(program), flow_(program) {}

  void run() {
    for (const Step& step : program_.steps) {
      const std::size_t maker = step.as<ChannelAffine>() != nullptr
                                    ? flow_.sole_use_producer_of(program_, step.inputs[0])
                                    : kNoStep;
      if (maker == kNoStep || !fold(program_.steps[maker], step)) steps_.push_back(step);
    }
    program_.steps = std::move(steps_);
  }

 private:
  bool fold(const Step& layer, const Step& affine) {
    const std::int64_t outputs = affine.inputs[1].shape[0];
    const auto* matmul = layer.as<Matmul>();
    if (matmul == nullptr && layer.as<Convolution>() == nullptr) return false;
    const OpWithEpilogue& op = *layer.as<OpWithEpilogue>();
    Step folded = affine;
    folded.op = op.with_epilogue({.bias = 2, .relu = affine.as<ChannelAffine>()->epilogue.relu});
    if (folded.op == nullptr || op.epilogue.relu || op.epilogue.addend) return false;
    model_ = &affine;
    const Shape per_output = matmul == nullptr     ? Shape{outputs, 1, 1, 1}
                             : matmul->transpose_b ? Shape{outputs, 1}
                                                   : Shape{outputs};

    const ValueRef& scale = affine.inputs[1];
    const ValueRef weight =
        emit(Binary(BinaryFunction::multiply), {layer.inputs[1], {scale.value, per_output}});
    ValueRef bias = affine.inputs[2];
    if (op.epilogue.bias)
      bias = emit(Binary(BinaryFunction::add),
                  {emit(Binary(BinaryFunction::multiply), {layer.inputs[*op.epilogue.bias], scale}), bias});
    const DType dtype = program_.values[affine.outputs[0]].dtype;
    const auto narrowed = [&](const ValueRef& ref) {
      return dtype == DType::float32 ? ref : emit(Cast(dtype), {ref});
    };
    folded.inputs = {layer.inputs[0], narrowed(weight), narrowed(bias)};
    steps_.push_back(std::move(folded));
    return true;
  }

  template <typename OpType>
  ValueRef emit(OpType op, std::vector<ValueRef> inputs) {
    steps_.push_back(program_.new_step(std::make_shared<OpType>(std::move(op)), std::move(inputs), *model_));
    return program_.whole(steps_.back().outputs[0]);
  }

  Program& program_;
  Dataflow flow_;
  std::vector<Step> steps_;
  /// New steps take their source line and priority from this step.
  const Step* model_ = nullptr;
};

}  // namespace

void fold_batch_norms(Program& program) { Folding(program).run(); }

}  // namespace sluice::detail
