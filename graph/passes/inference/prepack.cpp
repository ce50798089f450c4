#include "graph/passes/inference/prepack.h"

#include "graph/passes/inference/constant_folding.h"
#include "graph/passes/passes.h"
#include "ops/matmul/fused_matmul.h"
#include "ops/normalization/batch_norm.h"

namespace sluice::detail {

Patterns::Patterns(const Program& program) : program_(program), constant_(find_constants(program)) {}

bool Patterns::takes_activations(const Step& step) const {
  if (step.inputs.empty() || is_constant(step.inputs[0])) return false;
  const TensorType& x = program_.values[step.inputs[0].value];
  return x.dtype == DType::float32 && !x.device.is_gpu() && x.bytes() > 0 &&
         program_.values[step.outputs[0]].bytes() > 0;
}

std::optional<PackedConvolution> Patterns::layer(const Step& step) const {
  if (!takes_activations(step) || step.inputs.size() < 2 || !is_constant(step.inputs[1])) return {};
  const TensorType& result = program_.values[step.outputs[0]];
  if (const auto* op = step.as<Convolution>(); op != nullptr && op->pass == ConvPass::forward)
    return PackedConvolution(*op, {.shape = op->shapes.weight}, result);
  const auto* matmul = step.as<Matmul>();
  if (matmul == nullptr || matmul->batched || matmul->transpose_a) return {};
  const std::int64_t rows = result.shape[0];
  const std::int64_t columns = result.shape[1];
  const std::int64_t depth = step.inputs[0].shape[1];
  Convolution op(ConvPass::forward,
                 {.x = {1, depth, rows, 1}, .weight = {columns, depth, 1, 1}, .y = {1, columns, rows, 1}},
                 {});
  op.epilogue = matmul->epilogue;
  return PackedConvolution(op, {.shape = op.shapes.weight, .transposed = !matmul->transpose_b}, result);
}

const Pool* Patterns::pooling(const Step& step) const {
  const auto* op = step.as<Pool>();
  const bool matches = op != nullptr && !op->backward && !op->windows.rows.is_adaptive() &&
                       takes_activations(step) && step.inputs[0].value == step.inputs.back().value;
  return matches ? op : nullptr;
}

bool Patterns::is_normalization(const Step& step) const {
  return step.as<ChannelAffine>() != nullptr && takes_activations(step) &&
         (step.inputs[0].shape.rank() == 2 || step.inputs[0].shape.rank() == 4);
}

namespace {

/// Packing would double the size of 16-bit weights, unless the CPU multiplies them as they are. AMX has its
/// own format.
bool takes_packed_matrix(const Program& program, const Patterns& patterns, const Step& step) {
  const auto* matmul = step.as<Matmul>();
  if (matmul == nullptr || matmul->batched || patterns.is_constant(step.inputs[0]) ||
      !patterns.is_constant(step.inputs[1]))
    return false;
  const TensorType x = program.type_of(step.inputs[0]);
  const bool is_native =
      x.dtype == DType::float32 || (x.dtype == DType::bfloat16 && has_bfloat16_dot() && !has_amx());
  return is_native && !x.device.is_gpu() && x.bytes() > 0 && program.values[step.outputs[0]].bytes() > 0;
}

}  // namespace

void use_packed_weights(Program& program) {
  const Patterns patterns(program);
  for (Step& step : program.steps) {
    if (takes_packed_matrix(program, patterns, step)) {
      auto packed = std::make_shared<FusedMatmul>(*step.as<Matmul>(), program.input_types(step));
      packed->packs_b = true;
      step.op = std::move(packed);
    } else if (const std::optional<PackedConvolution> layer = patterns.layer(step)) {
      step.op = std::make_shared<PackedConvolution>(*layer);
    } else if (const Pool* pool = patterns.pooling(step)) {
      step.op = std::make_shared<InferencePool>(*pool, Quantization(), program.values[step.outputs[0]]);
      step.inputs.resize(1);
    }
  }
}

}  // namespace sluice::detail
