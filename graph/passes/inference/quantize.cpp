// Each quantized activation gets an 8-bit twin, and a step that dequantizes the twin to float32. Readers take
// the twin if they can, so most of the dequantization steps end up dead.
#include <unordered_map>

#include "graph/passes/inference/calibration.h"
#include "graph/passes/inference/prepack.h"
#include "ops/elementwise/elementwise.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail {
namespace {

struct Quantized {
  ValueRef ref;
  Quantization quantization{};
};

class Quantizer {
 public:
  Quantizer(Program& program, std::vector<Quantization> quantizations)
      : program_(program),
        patterns_(program),
        quantizations_(std::move(quantizations)),
        is_wanted_(quantizations_.size()) {}

  void run() {
    find_wanted();
    for (Step& step : std::exchange(program_.steps, {})) {
      model_ = &step;
      const bool takes_8_bits = !step.inputs.empty() && made_in_8_bits_.contains(step.inputs[0].value);
      if (std::optional<PackedConvolution> layer = layer_of(step)) {
        convolve(std::move(*layer), step);
      } else if (const Pool* pool = patterns_.pooling(step); pool != nullptr && takes_8_bits) {
        take_pool(*pool, step);
      } else if (patterns_.is_normalization(step) && is_wanted_[step.outputs[0]] &&
                 fits_8_bits(step.outputs[0])) {
        normalize(step);
      } else {
        program_.steps.push_back(std::move(step));
      }
    }
  }

 private:
  [[nodiscard]] bool fits_8_bits(ValueId value) const { return quantizations_[value].is_8_bit(); }

  [[nodiscard]] std::optional<PackedConvolution> layer_of(const Step& step) const {
    std::optional<PackedConvolution> layer = patterns_.layer(step);
    return layer.has_value() && PackedConvolution::suits_int8(layer->convolution) &&
                   fits_8_bits(step.inputs[0].value)
               ? layer
               : std::nullopt;
  }

  /// Finds the values that some step would read in 8 bits. A result is always computed in float32.
  void find_wanted() {
    const std::vector<bool> escapes = Dataflow(program_).escapes;
    const auto want = [&](const ValueRef& ref) { is_wanted_[ref.value] = !escapes[ref.value]; };
    for (auto step = program_.steps.rbegin(); step != program_.steps.rend(); ++step) {
      const ValueId output = step->outputs[0];
      if (const std::optional<PackedConvolution> layer = layer_of(*step)) {
        want(step->inputs[0]);
        const std::optional<std::size_t> addend = layer->convolution.epilogue.addend;
        if (!addend) continue;
        if (!fits_8_bits(step->inputs[*addend].value) || patterns_.is_constant(step->inputs[*addend]))
          is_wanted_[output] = false;
        if (is_wanted_[output]) want(step->inputs[*addend]);
      } else if (is_wanted_[output] &&
                 (patterns_.pooling(*step) != nullptr || patterns_.is_normalization(*step))) {
        want(step->inputs[0]);
      }
    }
  }

  template <typename OpType>
  ValueRef emit(OpType op, std::vector<ValueRef> inputs) {
    program_.steps.push_back(
        program_.new_step(std::make_shared<OpType>(std::move(op)), std::move(inputs), *model_));
    return program_.whole(program_.steps.back().outputs[0]);
  }

  /// Returns the value as its step produces it, in either 8 bits or float32.
  [[nodiscard]] Quantized as_made(const ValueRef& ref) const {
    const auto twin = made_in_8_bits_.find(ref.value);
    if (twin == made_in_8_bits_.end()) return {.ref = ref};
    return {.ref = {.value = twin->second.ref.value, .shape = ref.shape},
            .quantization = twin->second.quantization};
  }

  Quantized in_8_bits(const ValueRef& ref) {
    if (made_in_8_bits_.contains(ref.value)) return as_made(ref);
    const Quantization quantization = quantizations_[ref.value];
    if (!converted_.contains(ref.value)) {
      const ValueRef whole = program_.whole(ref.value);
      converted_[ref.value] = emit(Requantize({}, quantization, false, whole.shape), {whole}).value;
    }
    return {.ref = {.value = converted_[ref.value], .shape = ref.shape}, .quantization = quantization};
  }

  /// Defines `value` from `made`, the output of the last step, and dequantizes it if it is 8-bit.
  void define(ValueId value, const Quantized& made) {
    if (made.quantization.is_8_bit()) {
      made_in_8_bits_.emplace(value, made);
      emit(Requantize(made.quantization, {}, false, made.ref.shape), {made.ref});
    }
    program_.steps.back().outputs[0] = value;
  }

  void convolve(PackedConvolution op, const Step& step) {
    const ValueId output = step.outputs[0];
    const Epilogue epilogue = op.convolution.epilogue;
    const Quantized x = in_8_bits(step.inputs[0]);
    const Quantization y = is_wanted_[output] ? quantizations_[output] : Quantization();
    std::vector<ValueRef> inputs = step.inputs;
    inputs[0] = x.ref;
    if (epilogue.addend && y.is_8_bit()) {
      const Quantized addend = in_8_bits(inputs[*epilogue.addend]);
      inputs[*epilogue.addend] = addend.ref;
      op.addend = addend.quantization;
      op.addend.scale /= y.scale;
    }
    // The scales of x and y are folded into the weights' scales, so kernels do not depend on them.
    op.x = {.dtype = x.quantization.dtype, .is_signed = x.quantization.is_signed};
    op.y = {.dtype = y.dtype, .is_signed = y.is_signed};
    op.result.dtype = y.dtype;
    inputs[1] =
        emit(QuantizeWeights(op.filters, x.quantization, x.quantization.scale / y.scale), {inputs[1]});
    inputs.push_back(program_.whole(program_.steps.back().outputs[1]));
    if (epilogue.bias)
      inputs[*epilogue.bias] =
          emit(BinaryWithNumber(BinaryFunction::divide, y.scale, false), {inputs[*epilogue.bias]});
    define(output, {.ref = emit(std::move(op), std::move(inputs)), .quantization = y});
  }

  /// Averages have a smaller range than their inputs, so the step that reads them quantizes them afresh.
  void take_pool(const Pool& pool, const Step& step) {
    const Quantized x = as_made(step.inputs[0]);
    const Quantization y = pool.kind == PoolKind::max ? x.quantization : Quantization();
    const InferencePool op(pool, x.quantization, program_.values[step.outputs[0]].with(y.dtype));
    define(step.outputs[0], {.ref = emit(op, {x.ref}), .quantization = y});
  }

  void normalize(const Step& step) {
    const Quantized x = as_made(step.inputs[0]);
    const Quantization y = quantizations_[step.outputs[0]];
    const Requantize op(x.quantization, y, step.as<ChannelAffine>()->epilogue.relu, x.ref.shape);
    define(step.outputs[0], {.ref = emit(op, {x.ref, step.inputs[1], step.inputs[2]}), .quantization = y});
  }

  Program& program_;
  Patterns patterns_;
  std::vector<Quantization> quantizations_;
  std::vector<bool> is_wanted_;
  std::unordered_map<ValueId, Quantized> made_in_8_bits_;
  /// Maps values that are produced in float32 to their 8-bit twins.
  std::unordered_map<ValueId, ValueId> converted_;
  /// Points to the step that is being rewritten.
  const Step* model_ = nullptr;
};

}  // namespace

void quantize(Program& program, const Calibration& calibration) {
  Quantizer(program, calibration.quantizations(program)).run();
}

}  // namespace sluice::detail
