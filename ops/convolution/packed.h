// These operators are convolutions and matmuls with constant weights, which are packed once. Only a
// predictor's passes create them, and only for the CPU. Their images are channels-last.
#pragma once

#include "ops/convolution/convolution.h"
#include "ops/quantization/quantization.h"

namespace sluice::detail {

/// (weights) -> the same weights, in the packed format that a particular kernel reads.
struct Packing : FixedResultOp {
  using FixedResultOp::FixedResultOp;
  /// Returns whether a new input shape may need another packing, which is then made from the same operand.
  [[nodiscard]] virtual bool depends_on_input_shape() const = 0;
  /// Returns whether it only moves float32 elements and pads them with zeros, so that it can be undone.
  [[nodiscard]] virtual bool is_permutation() const { return false; }
};

/// Describes the weights of a convolution, or of a matmul that is treated as a convolution.
struct Filters {
  /// The shape is (filters, channels, height, width).
  Shape shape;
  /// If set, the weights are stored as (channels, filters).
  bool transposed = false;

  [[nodiscard]] std::int64_t count() const { return shape[0]; }
  [[nodiscard]] std::int64_t depth() const { return shape.size() / shape[0]; }
  [[nodiscard]] std::int64_t offset(std::int64_t filter, std::int64_t element) const {
    return transposed ? (element * count()) + filter : (filter * depth()) + element;
  }
};

/// Computes `convolution` with packed weights. A matrix of M rows is treated as one image of M by 1 pixels.
/// Each kernel states in `KernelNeeds::packing` how its weights must be packed.
///
/// If x is quantised, the weights and the last input are the two results of `QuantizeWeights`. The weights'
/// scales, the bias and the addend's scale are then in units of the result's scale.
struct PackedConvolution final : FixedResultOp {
  PackedConvolution(Convolution plain, const Filters& weights, const TensorType& type)
      : FixedResultOp(type), convolution(std::move(plain)), filters(weights) {}
  [[nodiscard]] std::string_view name() const override {
    return x.is_8_bit() ? "int8_conv2d" : "packed_conv2d";
  }
  void describe(Attributes& attributes) const override {
    convolution.describe(attributes);
    if (filters.transposed) attributes.add("transposed", 1);
    x.describe("from", attributes);
    addend.describe("addend_from", attributes);
    y.describe("to", attributes);
  }
  [[nodiscard]] Slots in_place(std::size_t output) const override { return convolution.in_place(output); }
  [[nodiscard]] double flops(std::span<const TensorType> inputs) const override {
    return convolution.flops(inputs);
  }
  [[nodiscard]] bool needs_onednn() const { return x.is_8_bit() || convolution.options.groups > 1; }
  [[nodiscard]] static bool suits_int8(const Convolution& op);

  Convolution convolution;
  Filters filters;
  Quantization x;
  /// The addend is 8-bit only if the result is.
  Quantization addend;
  Quantization y;
};

/// Packs weights into panels a few SIMD vectors wide, each laid out as [height][width][channels][filters].
struct PackPanels final : Packing {
  explicit PackPanels(const Filters& weights);
  [[nodiscard]] std::string_view name() const override { return "pack_panels"; }
  void describe(Attributes& attributes) const override {
    attributes.add("transposed", filters.transposed ? 1 : 0);
  }
  [[nodiscard]] bool depends_on_input_shape() const override { return false; }
  [[nodiscard]] bool is_permutation() const override { return true; }

  Filters filters;
};

/// (weights) -> (row-major int8 weights, `factor` times the scale of each filter).
struct QuantizeWeights final : Packing {
  /// `x` is the quantization of the input of the convolution that reads these weights.
  QuantizeWeights(const Filters& weights, const Quantization& x, float times);
  [[nodiscard]] std::string_view name() const override { return "quantize_weights"; }
  void describe(Attributes& attributes) const override {
    attributes.add("transposed", filters.transposed ? 1 : 0);
    attributes.add("limit", limit);
    attributes.add("factor", factor);
  }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> /*inputs*/) const override {
    return {result, {.shape = {filters.count()}}};
  }
  [[nodiscard]] bool depends_on_input_shape() const override { return false; }

  Filters filters;
  /// This is the largest magnitude that a quantised weight may have.
  int limit;
  float factor;
};

}  // namespace sluice::detail
