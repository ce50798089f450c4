#include "graph/passes/passes.h"
#include "ops/convolution/convolution.h"
#include "ops/elementwise/elementwise.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail {
namespace {

template <typename OpType>
const OpType* op_of(const Step* step) {
  return step == nullptr ? nullptr : dynamic_cast<const OpType*>(step->op.get());
}

template <typename OpType, typename Function>
bool computes(const Step* step, Function function) {
  const auto* op = op_of<OpType>(step);
  return op != nullptr && op->function == function;
}

class Fusion {
 public:
  explicit Fusion(Program& program) : program_(program), flow_(program) {}

  void run() {
    for (Step& step : program_.steps) {
      if (computes<Unary>(&step, UnaryFunction::relu)) {
        fuse_relu(step);
      } else if (computes<Binary>(&step, BinaryFunction::add)) {
        fuse_sum(step);
      } else if (op_of<BatchNormBackward>(&step) != nullptr) {
        fuse_relu_backward(step);
      }
    }
  }

 private:
  /// The step whose first output this is, if any.
  Step* producer(const ValueRef& ref) {
    const std::size_t index = flow_.producer[ref.value];
    if (index == kNoStep || !program_.is_whole(ref)) return nullptr;
    return program_.steps[index].outputs[0] == ref.value ? &program_.steps[index] : nullptr;
  }

  /// The same, but only if nothing else needs the value.
  Step* private_producer(const ValueRef& ref) {
    return flow_.readers[ref.value].size() == 1 && !flow_.escapes[ref.value] ? producer(ref) : nullptr;
  }

  /// `into` yields what `absorbed` did, which is left with nothing to do.
  void absorb(Step& into, Step& absorbed) {
    flow_.producer[absorbed.outputs[0]] = flow_.producer[into.outputs[0]];
    into.outputs[0] = absorbed.outputs[0];
    absorbed.outputs.clear();
  }

  void fuse_relu(Step& relu) {
    Step* before = private_producer(relu.inputs[0]);
    if (const auto* norm = op_of<BatchNormTrain>(before)) {
      before->op = std::make_shared<BatchNormTrain>(norm->momentum, norm->epsilon, true);
    } else if (op_of<ChannelAffine>(before) != nullptr) {
      before->op = std::make_shared<ChannelAffine>(true);
    } else {
      return;
    }
    absorb(*before, relu);
  }

  /// Only for the ReLU that was fused into this gradient's own batch norm, whose mask it can redo.
  void fuse_relu_backward(Step& gradient) {
    const Step* mask = private_producer(gradient.inputs[0]);
    if (!computes<Binary>(mask, BinaryFunction::relu_backward)) return;
    const Step* forward = producer(mask->inputs[1]);
    const auto* norm = op_of<BatchNormTrain>(forward);
    if (norm == nullptr || !norm->relu || forward->outputs[1] != gradient.inputs[4].value) return;
    gradient.op = std::make_shared<BatchNormBackward>(true);
    gradient.inputs[0] = mask->inputs[0];
  }

  /// Into the step that makes the later term, since the other exists by then.
  void fuse_sum(Step& sum) {
    const auto made_at = [&](const ValueRef& ref) {
      return flow_.producer[ref.value] + 1;
    };  // 0 for an external
    const bool first_is_later = made_at(sum.inputs[0]) > made_at(sum.inputs[1]);
    const ValueRef& later = sum.inputs[first_is_later ? 0 : 1];
    const ValueRef& earlier = sum.inputs[first_is_later ? 1 : 0];
    Step* before = private_producer(later);
    if (before == nullptr || later.shape != earlier.shape || made_at(later) == made_at(earlier)) return;

    const auto* convolution = op_of<Convolution>(before);
    const bool takes_addend =
        convolution != nullptr ? convolution->pass != ConvPass::backward_weight && before->inputs.size() == 2
                               : op_of<BatchNormBackward>(before) != nullptr && before->inputs.size() == 5;
    if (!takes_addend) return;
    before->inputs.push_back(earlier);
    absorb(*before, sum);
  }

  Program& program_;
  Dataflow flow_;
};

}  // namespace

void fuse(Program& program) { Fusion(program).run(); }

}  // namespace sluice::detail
