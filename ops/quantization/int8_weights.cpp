#include "ops/quantization/int8_weights.h"

#include <sluice/ops.h>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/primitives.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/formula.h"
#include "ops/expression/fused.h"
#include "ops/kernel/elements.h"
#include "ops/matmul/matmul.h"

namespace sluice::detail {
namespace {

using In = const Array&;

Array decoded(In codes, In scales) {
  return one_pass("dequantize", [](In code, In scale) { return (code - kZeroCode) * scale; }, codes, scales);
}

/// Serves any device, by decoding the weight into the workspace.
class DecodingKernel final : public Kernel {
 public:
  DecodingKernel(const Int8WeightMatmul& op, const KernelRequest& request) {
    using enum DType;
    const TensorType& x = request.inputs[0];
    const TensorType weight = request.inputs[1].with(x.dtype);
    ExpressionBuilder builder;
    const auto code = builder.apply(Cast(float32), std::array{builder.input(0, uint8)}, float32);
    const auto centred =
        builder.apply(BinaryWithNumber(BinaryFunction::subtract, kZeroCode, false), code, float32);
    const auto value = builder.apply(Binary(BinaryFunction::multiply),
                                     std::array{centred[0], builder.input(1, float32)}, float32);
    builder.add_result(builder.apply(Cast(x.dtype), value, x.dtype)[0]);
    decode_ = prepare_kernel(Fused(builder.finish(), weight, 0),
                             {request.inputs.subspan(1), {&weight, 1}, request.device});
    const std::array operands{x, weight.with(Shape{weight.shape[0], weight.shape[1] * weight.shape[2]})};
    multiply_ = prepare_kernel(Matmul(false, !op.backward),
                               {operands, request.outputs, request.device, request.numerics});
    needs_.workspace = multiply_->needs().workspace;
    weight_ = Scratch(needs_.workspace, weight.bytes());
  }

  void run(const KernelCall& call) const override {
    void* weight = weight_.in(call.workspace);
    decode_->run({.inputs = call.inputs.subspan(1), .outputs = {&weight, 1}, .stream = call.stream});
    multiply_->run(
        {std::array<const void*, 2>{call.inputs[0], weight}, call.outputs, call.workspace, call.stream});
  }

 private:
  std::shared_ptr<const Kernel> decode_;
  std::shared_ptr<const Kernel> multiply_;
  Scratch weight_;
};

const bool int8_weights_registered =
    register_kernel<Int8WeightMatmul, DecodingKernel>(Device::Kind::cpu, {Floats::all}) &&
    register_kernel<Int8WeightMatmul, DecodingKernel>(Device::Kind::gpu, {Floats::all});

}  // namespace

Int8Weight Int8Weight::of(const Array& weight) {
  const Shape& shape = weight.shape();
  const Array groups = reshape(weight, {shape[0], -1, shape[1] % kInt8Group == 0 ? kInt8Group : shape[1]});
  const Array scales =
      astype(max(abs(groups), {.axes = {2}, .keepdims = true}), DType::float32) / (kZeroCode - 1);
  const auto code = [](In value, In scale) { return round(value / where(scale > 0, scale, 1)) + kZeroCode; };
  return {astype(one_pass("quantize", code, groups, scales), DType::uint8), scales};
}

Array Int8Weight::dequantized(DType dtype) const {
  return reshape(astype(decoded(codes, scales), dtype), {codes.shape()[0], -1});
}

Array Int8Weight::rows(const Array& indices) const {
  const auto pick = [&](In table) {
    return reshape(embedding(indices, reshape(table, {table.shape()[0], -1})),
                   {indices.size(), table.shape()[1], table.shape()[2]});
  };
  return reshape(decoded(pick(codes), pick(scales)),
                 joined(indices.shape(), {codes.shape()[1] * codes.shape()[2]}));
}

Array Int8Weight::linear(const Array& x) const {
  const DType precision = call_settings().precision;
  const Array rows = reshape(precision == DType::float32 ? x : astype(x, precision), {-1, x.shape()[-1]});
  return reshape(apply(Int8WeightMatmul(false), {rows, codes, scales}),
                 joined(axes_of(x.shape(), 0, x.rank() - 1), {codes.shape()[0]}));
}

std::vector<TensorType> Int8WeightMatmul::infer(std::span<const TensorType> inputs) const {
  const Shape& codes = inputs[1].shape;
  const std::int64_t width = codes[1] * codes[2];
  require(fits_float(inputs[0].dtype) && inputs[0].shape[1] == (backward ? codes[0] : width),
          "the input {} does not fit the weight ({}, {})", to_string(inputs[0]), codes[0], width);
  return {inputs[0].with(Shape{inputs[0].shape[0], backward ? width : codes[0]})};
}

double Int8WeightMatmul::flops(std::span<const TensorType> inputs) const {
  return 2 * static_cast<double>(inputs[0].shape[0]) * static_cast<double>(inputs[1].shape.size());
}

std::vector<Array> Int8WeightMatmul::gradient(const Backward& call) const {
  return {apply(Int8WeightMatmul(!backward), {call.gradient(), call.inputs[1], call.inputs[2]}), {}, {}};
}

}  // namespace sluice::detail
