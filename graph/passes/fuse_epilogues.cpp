#include <algorithm>
#include <utility>

#include "graph/passes/passes.h"
#include "ops/convolution/convolution.h"
#include "ops/core/primitives.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernel/elements.h"
#include "ops/normalization/batch_norm.h"
#include "ops/normalization/rows.h"
#include "ops/optimizer/adaptive.h"
#include "ops/optimizer/sgd.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {
namespace {

template <typename OpType>
const OpType* op_of(const Step* step) {
  return step == nullptr ? nullptr : step->as<OpType>();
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
      if (step.inputs.empty() || !fits_float(program_.values[step.inputs[0].value].dtype)) continue;
      if (computes<Unary>(&step, UnaryFunction::relu)) {
        fuse_relu(step);
      } else if (computes<Binary>(&step, BinaryFunction::add)) {
        fuse_sum(step);
      } else if (step.as<BatchNormBackward>() != nullptr) {
        fuse_relu_backward(step);
      } else if (step.as<Cast>() != nullptr) {
        fuse_widening(step);
        fuse_narrowing(step);
      } else if (step.as<SgdUpdate>() != nullptr || step.as<AdaptiveUpdate>() != nullptr) {
        read_narrow(step, step.inputs[step.outputs.size()]);
      } else if (step.as<NormalizeBackward>() != nullptr || step.as<SumOfRows>() != nullptr) {
        read_narrow(step, step.inputs[0]);
      } else if (step.as<SumsOfSquares>() != nullptr) {
        for (ValueRef& gradient : step.inputs) read_narrow(step, gradient);
      }
    }
  }

 private:
  Step* step_at(std::size_t index) { return index == kNoStep ? nullptr : &program_.steps[index]; }
  Step* sole_use_producer(const ValueRef& ref, const Step& reader) {
    Step* maker = step_at(flow_.sole_use_producer_of(program_, ref));
    return maker != nullptr && maker->runs_with(reader) ? maker : nullptr;
  }
  /// Returns one more than the index of the value's producer, or 0 for an external.
  [[nodiscard]] std::size_t made_at(const ValueRef& ref) const { return flow_.producer[ref.value] + 1; }
  [[nodiscard]] bool exists_before(const ValueRef& ref, const Step& step) const {
    return std::cmp_less_equal(made_at(ref), &step - program_.steps.data());
  }

  /// Makes `other` a dead step, and swaps the two steps if `change_places` is set.
  void settle(Step& merged, Step& other, bool change_places) {
    other.outputs.clear();
    if (change_places) std::swap(merged, other);
    const Step& placed = change_places ? other : merged;
    for (const ValueId output : placed.outputs) flow_.producer[output] = &placed - program_.steps.data();
  }

  /// Makes `into` produce the output of `absorbed`. It moves down if a new operand is produced after it.
  void absorb(Step& into, Step& absorbed) {
    into.outputs[0] = absorbed.outputs[0];
    settle(into, absorbed,
           !std::ranges::all_of(into.inputs, [&](const ValueRef& ref) { return exists_before(ref, into); }));
  }

  /// Returns the step's epilogue, if it has one that more can be added to. Nothing can follow a ReLU.
  [[nodiscard]] static std::optional<Epilogue> open_epilogue(const Step* step) {
    const auto* op = op_of<OpWithEpilogue>(step);
    return op == nullptr || op->epilogue.relu ? std::nullopt : std::optional(op->epilogue);
  }

  /// Gives the step this epilogue, and returns whether its operator supports it.
  static bool set_epilogue(Step& step, const Epilogue& epilogue) {
    OpPtr fused = step.as<OpWithEpilogue>()->with_epilogue(epilogue);
    if (fused == nullptr) return false;
    step.op = std::move(fused);
    return true;
  }

  void fuse_relu(Step& relu) {
    Step* before = sole_use_producer(relu.inputs[0], relu);
    std::optional<Epilogue> epilogue = open_epilogue(before);
    if (!epilogue) return;
    epilogue->relu = true;
    if (set_epilogue(*before, *epilogue)) absorb(*before, relu);
  }

  /// Fuses a ReLU's mask into a batch norm's gradient, only if the ReLU was fused into that batch norm.
  void fuse_relu_backward(Step& gradient) {
    Step* mask = step_at(flow_.producer_of(program_, gradient.inputs[0]));
    if (!computes<Binary>(mask, BinaryFunction::relu_backward) || gradient.inputs.size() > 5) return;
    const Step* forward = step_at(flow_.producer_of(program_, mask->inputs[1]));
    const auto* norm = op_of<BatchNormTrain>(forward);
    if (norm == nullptr || !norm->epilogue.relu || forward->outputs[1] != gradient.inputs[4].value) return;
    if (norm->epilogue.addend) {  // the mask cannot be recomputed from x alone
      gradient.op = std::make_shared<BatchNormBackward>(ReluMask::from_output);
      gradient.inputs[0] = mask->inputs[0];
      gradient.inputs[3] = mask->inputs[1];
      gradient.outputs.push_back(mask->outputs[0]);
      settle(gradient, *mask, true);
    } else if (sole_use_producer(gradient.inputs[0], gradient) != nullptr) {
      gradient.op = std::make_shared<BatchNormBackward>(ReluMask::recomputed);
      gradient.inputs[0] = mask->inputs[0];
    }
  }

  /// Tries the producer of the later term first, since the other term exists by then.
  void fuse_sum(Step& sum) {
    const std::size_t later = made_at(sum.inputs[0]) > made_at(sum.inputs[1]) ? 0 : 1;
    for (const std::size_t own : {later, 1 - later}) {
      Step* before = sole_use_producer(sum.inputs[own], sum);
      std::optional<Epilogue> epilogue = open_epilogue(before);
      if (!epilogue) continue;
      ValueRef other = sum.inputs[1 - own];
      const TensorType& result = program_.values[sum.outputs[0]];
      if (program_.type_of(sum.inputs[own]) != result || program_.values[other.value].dtype != result.dtype)
        continue;
      if (other.shape == result.shape) {
        if (epilogue->addend || own != later || !exists_before(other, *before) ||
            is_left_to_norm(sum, *before, other))
          continue;
        epilogue->addend = before->inputs.size();
      } else {
        if (epilogue->bias || !is_bias(other.shape, result.shape)) continue;
        epilogue->bias = before->inputs.size();
        other.shape = {result.shape[1]};
      }
      if (!set_epilogue(*before, *epilogue)) continue;
      before->inputs.push_back(other);
      return absorb(*before, sum);
    }
  }

  [[nodiscard]] bool is_on_gpu(const Step& step) const {
    return program_.values[step.outputs[0]].device.is_gpu();
  }

  /// cuDNN can only accumulate into its output, so an addend that other steps read would have to be copied
  /// first. A batch norm that follows can do the sum for free; see `fuse_sums_into_norms`.
  [[nodiscard]] bool is_left_to_norm(const Step& sum, const Step& before, const ValueRef& addend) const {
    const std::span readers = flow_.readers[sum.outputs[0]];
    return is_on_gpu(sum) && before.as<Convolution>() != nullptr && flow_.readers[addend.value].size() > 1 &&
           !readers.empty() && program_.steps[readers[0]].as<BatchNormTrain>() != nullptr &&
           program_.steps[readers[0]].inputs[0].value == sum.outputs[0];
  }

  /// Returns whether an operand that broadcasts to the result varies along its axis 1 alone.
  static bool is_bias(const Shape& operand, const Shape& result) {
    return result.rank() >= 2 && operand.rank() >= result.rank() - 1 && operand.size() == result[1] &&
           operand[1 - result.rank()] == result[1];
  }

  void fuse_widening(Step& cast) {
    Step* before = sole_use_producer(cast.inputs[0], cast);
    const auto* convolution = op_of<Convolution>(before);
    if (convolution == nullptr || convolution->pass != ConvPass::backward_weight ||
        cast.as<Cast>()->dtype != DType::float32 || is_on_gpu(cast))
      return;
    auto widening = std::make_shared<Convolution>(*convolution);
    widening->float32_result = true;
    before->op = std::move(widening);
    absorb(*before, cast);
  }

  /// A GPU's layer norm can round its result as it writes.
  void fuse_narrowing(Step& cast) {
    if (cast.outputs.empty() || !is_on_gpu(cast) || size_of(cast.as<Cast>()->dtype) != 2) return;
    Step* before = sole_use_producer(program_.whole(cast.inputs[0].value), cast);
    const auto* norm = op_of<Normalize>(before);
    if (norm == nullptr || norm->result) return;
    auto narrowing = std::make_shared<Normalize>(*norm);
    narrowing->result = program_.values[cast.outputs[0]];
    before->op = std::move(narrowing);
    absorb(*before, cast);
  }

  /// Skips a cast to float32, since a GPU's updates and norms widen a 16-bit gradient as they read it.
  void read_narrow(const Step& reader, ValueRef& gradient) {
    const Step* cast = step_at(flow_.producer_of(program_, program_.whole(gradient.value)));
    if (is_on_gpu(reader) && op_of<Cast>(cast) != nullptr && cast->runs_with(reader) &&
        cast->as<Cast>()->dtype == DType::float32 && fits_float(program_.values[cast->inputs[0].value].dtype))
      gradient.value = cast->inputs[0].value;
    // A bias's gradient is summed in float32, and need not be rounded in between.
    const Step* rounding = step_at(flow_.producer[gradient.value]);
    if (op_of<Cast>(rounding) != nullptr && rounding->runs_with(reader) &&
        op_of<SumOfRows>(step_at(flow_.producer[rounding->inputs[0].value])) != nullptr)
      gradient.value = rounding->inputs[0].value;
  }

  Program& program_;
  Dataflow flow_;
};

}  // namespace

void fuse_epilogues(Program& program) { Fusion(program).run(); }

}  // namespace sluice::detail
