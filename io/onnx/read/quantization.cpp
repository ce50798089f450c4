// Imports the quantized operators. An int8 array is held in int32, unless `store_int8_as_bytes` has made it
// uint8.
#include <algorithm>
#include <unordered_map>

#include "io/onnx/read/operators.h"
#include "io/onnx/read/stages.h"
#include "ops/core/composite.h"
#include "ops/quantization/integer_matmul.h"

namespace sluice::detail::onnx {
namespace {

constexpr int kSignBit = 128;

/// Makes a scale or a zero point broadcast to input 0. It may hold one value, one for each index of the
/// node's axis, or one for each block of that axis.
Array spread_scale(const Call& x, std::size_t input) {
  const Array values = x[input];
  if (values.size() == 1) return reshape(values, {});
  const Shape shape = x[0].shape();
  const int axis = checked_axis(shape, x.integer("axis", 1));
  const int block = x.integer("block_size", 0);
  if (block <= 0) return reshape(values, along_axis(shape[axis], axis, shape.rank()));
  require(values.rank() == shape.rank() && values.shape()[axis] == (shape[axis] + block - 1) / block,
          "its input {} of {} does not fit blocks of {} in {}", input, values.shape(), block, shape);
  return take(values, floor_divide(arange(shape[axis], {.device = x.device()}), block), axis);
}

/// Rounds to the nearest code of `type`, with ties to even.
Array saturated(const Array& steps, const Array& zero, StoredType type) {
  const IntegerRange range(type);
  Array codes = round(astype(steps, promote_types(steps.dtype(), DType::float32)));
  if (zero.defined()) codes = codes + astype(zero, codes.dtype());
  return astype(clip(codes, range.lowest, range.highest), loaded_type_of(type));
}

StoredType code_type(const Call& x, std::size_t zero) {
  return result_type(x, x.has_input(zero) ? x[zero].dtype() : DType::uint8);
}

DType float_type(const Call& x, std::string_view attribute) {
  const int code = x.integer(attribute, 0);
  return code == 0 ? x[1].dtype() : loaded_type_of(stored_type_for(code));
}

Array quantized(const Call& x) {
  const DType precision = float_type(x, "precision");
  return saturated(astype(x[0], precision) / astype(spread_scale(x, 1), precision),
                   x.has_input(2) ? spread_scale(x, 2) : Array(), code_type(x, 2));
}

Array dequantized(const Call& x) {
  Array steps = astype(x[0], DType::float32);
  if (x.has_input(2)) steps = steps - astype(spread_scale(x, 2), DType::float32);
  return astype(steps * astype(spread_scale(x, 1), DType::float32), float_type(x, "output_dtype"));
}

Arrays dynamically_quantized(const Call& x) {
  const Array values = x[0].size() > 0 ? x[0] : zeros({}, {x[0].dtype(), x[0].device()});
  const Array lowest = minimum(min(values), 0);
  const Array width = maximum(max(values), 0) - lowest;
  const Array scale = where(width == 0, 1, width / 255);
  const Array zero = saturated(-lowest / scale, {}, StoredType::uint8);
  return {saturated(x[0] / scale, zero, StoredType::uint8), scale, zero};
}

/// Holds a quantized operand as uint8 codes and their zero point.
struct Codes {
  Codes(const Call& x, std::size_t input, std::size_t zero_input)
      : values(x[input]),
        zero(x.has_input(zero_input) ? x[zero_input] : zeros({}, {DType::int32, values.device()})) {
    require(values.dtype() == DType::uint8 || values.dtype() == DType::int32,
            "its input {} must be 8-bit integers, but is {}", input, to_string(values.dtype()));
    if (values.dtype() == DType::uint8) return;
    values = astype(values + kSignBit, DType::uint8);
    zero = astype(zero, DType::int32) + kSignBit;
  }

  Array values;
  Array zero;
};

/// A vector that goes with a matmul's first operand has a value for each row.
Array by_row(const Array& x) { return x.rank() == 1 && x.size() > 1 ? expand_dims(x, 1) : x; }

Array multiplied(const Codes& a, const Codes& b) {
  return integer_matmul(a.values, by_row(a.zero), b.values, b.zero);
}

/// The sums are exact in float64. An export takes float32, as other runtimes have no float64 convolution.
Array convolved(const Call& x, const Codes& images, const Codes& weight) {
  const DType dtype = records_composites() ? DType::float32 : DType::float64;
  const auto centred = [&](const Codes& codes) {
    const Shape by_filter = along_axis(codes.zero.size(), 0, codes.values.rank());
    return astype(codes.values, dtype) - astype(reshape(codes.zero, by_filter), dtype);
  };
  return astype(round(convolve(x, centred(images), centred(weight))), DType::int32);
}

Array requantized(const Call& x, const Array& sums, const Array& first_scale, const Array& second_scale) {
  const auto wide = [](const Array& values) { return astype(values, DType::float32); };
  return saturated(wide(sums) * (wide(first_scale) * wide(second_scale) / wide(x[6])), x[7], code_type(x, 7));
}

Array linear_matmul(const Call& x) {
  return requantized(x, multiplied({x, 0, 2}, {x, 3, 5}), by_row(x[1]), x[4]);
}

Array linear_convolution(const Call& x) {
  const Array sums = convolved(x, {x, 0, 2}, {x, 3, 5});
  const auto by_channel = [&](const Array& values) {
    return reshape(values, along_axis(values.size(), 1, sums.rank()));
  };
  return requantized(x, x.has_input(8) ? sums + by_channel(x[8]) : sums, x[1], by_channel(x[4]));
}

void check_output_type(const NodeView& node) {
  if (const int code = node.integer("output_dtype", 0); code != 0) stored_type_for(code);
}

/// Returns the inputs that hold an operator's quantized weight and its zero point.
std::optional<std::pair<std::size_t, std::size_t>> weight_inputs(std::string_view op) {
  if (op == "DequantizeLinear") return std::pair(0, 2);
  if (op == "MatMulInteger" || op == "ConvInteger") return std::pair(1, 3);
  if (op == "QLinearMatMul" || op == "QLinearConv") return std::pair(3, 5);
  return std::nullopt;
}

}  // namespace

void store_int8_as_bytes(Document& document) {
  UniqueNames names = names_in(document);
  std::unordered_map<std::string, int> uses;
  for (const Node& node : document.nodes) {
    for (const std::string& input : node.inputs) ++uses[input];
  }
  for (const ValueInfo& output : document.outputs) ++uses[output.name];
  std::unordered_map<std::string, Tensor*> signed_tensors;
  for (Tensor& tensor : document.initializers) {
    if (tensor.type == code_of(StoredType::int8)) signed_tensors.emplace(tensor.name, &tensor);
  }
  const auto make_unsigned = [](Tensor& tensor) {
    tensor.type = code_of(DType::uint8);
    tensor.flips_sign_bits = true;
  };
  std::vector<Tensor> zeros;
  for (Node& node : document.nodes) {
    const auto inputs = weight_inputs(node.op);
    if (!inputs || !signed_tensors.contains(node.inputs[inputs->first]) ||
        uses[node.inputs[inputs->first]] > 1)
      continue;
    node.inputs.resize(std::max(node.inputs.size(), inputs->second + 1));
    std::string& zero = node.inputs[inputs->second];
    if (!zero.empty() && !signed_tensors.contains(zero)) continue;
    Tensor& weight = *signed_tensors[node.inputs[inputs->first]];
    // A zero point that others read too is copied, unless it is large.
    constexpr std::size_t kMostCopied = 4096;
    if (!zero.empty() && uses[zero] == 1) {
      make_unsigned(*signed_tensors[zero]);
    } else if (zero.empty() || signed_tensors[zero]->bytes.size() <= kMostCopied) {
      make_unsigned(zeros.emplace_back(zero.empty() ? Tensor{.bytes = {0}} : *signed_tensors[zero]));
      zero = zeros.back().name = names.claim(weight.name + "/zero_point");
    } else {
      continue;
    }
    make_unsigned(weight);
  }
  std::ranges::move(zeros, std::back_inserter(document.initializers));
}

void add_quantization(Operators& table) {
  table["QuantizeLinear"] = {.run = single(quantized), .inputs = 2, .check = check_output_type};
  table["DequantizeLinear"] = {.run = single(dequantized), .inputs = 2, .check = check_output_type};
  table["DynamicQuantizeLinear"] = {.run = dynamically_quantized, .outputs = 3};
  table["MatMulInteger"] = {single([](const Call& x) { return multiplied({x, 0, 2}, {x, 1, 3}); }), 2};
  table["ConvInteger"] = {single([](const Call& x) { return convolved(x, {x, 0, 2}, {x, 1, 3}); }), 2};
  table["QLinearMatMul"] = {single(linear_matmul), 8};
  table["QLinearConv"] = {single(linear_convolution), 8};
}

}  // namespace sluice::detail::onnx
