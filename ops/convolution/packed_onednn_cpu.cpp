// This file runs a predictor's 8-bit and grouped convolutions with oneDNN.
#include <algorithm>
#include <cmath>

#include "ops/convolution/packed.h"
#include "ops/cpu/onednn.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

Type type_of(const Quantization& values) {
  if (!values.is_8_bit()) return Type::f32;
  return values.is_signed ? Type::s8 : Type::u8;
}

/// Without VNNI, x86 adds pairs of products in 16 bits, where 2·255·127 saturates.
bool sums_saturate() {
  using Isa = dnnl::cpu_isa;
  return onednn_has(Isa::sse41) && !onednn_has(Isa::avx2_vnni) && !onednn_has(Isa::avx512_core_vnni);
}

Desc weights_of(const PackedConvolution& op, bool packed) {
  const Shape& shape = op.convolution.shapes.weight;
  const int groups = op.convolution.options.groups;
  const Type type = op.x.is_8_bit() ? Type::s8 : Type::f32;
  if (groups == 1) return {{shape.begin(), shape.end()}, type, packed ? Tag::any : Tag::oihw};
  return {{groups, shape[0] / groups, shape[1], shape[2], shape[3]}, type, packed ? Tag::any : Tag::goihw};
}

dnnl::primitive_attr attributes_of(const PackedConvolution& op) {
  const Epilogue& epilogue = op.convolution.epilogue;
  if (!op.x.is_8_bit()) return onednn_attributes(epilogue.addend.has_value());
  dnnl::post_ops after;
  if (epilogue.addend) after.append_sum(op.addend.scale, 0, type_of(op.addend));
  // An unsigned result gets its ReLU by saturating on store, and a float32 result gets it afterwards.
  if (epilogue.relu && op.y.is_signed) after.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  dnnl::primitive_attr attributes = onednn_attributes();
  attributes.set_post_ops(after);
  attributes.set_scales_mask(DNNL_ARG_WEIGHTS, op.convolution.options.groups == 1 ? 1 : 3);
  return attributes;
}

dnnl::convolution_forward::primitive_desc describe_packed(const PackedConvolution& op) {
  const auto& [x, weight, y] = op.convolution.shapes;
  const Conv2dOptions& options = op.convolution.options;
  const auto images = [](const Shape& shape, const Quantization& values) {
    return Desc({shape.begin(), shape.end()}, type_of(values), Tag::nhwc);
  };
  const dnnl::memory::dims padding{options.padding.height, options.padding.width};
  const dnnl::memory::dims stride{options.stride.height, options.stride.width};
  const dnnl::memory::dims gaps{options.dilation.height - 1, options.dilation.width - 1};
  return onednn_description<dnnl::convolution_forward>(
      dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, images(x, op.x),
      weights_of(op, true), op.convolution.epilogue.bias ? Desc({weight[0]}, Type::f32, Tag::a) : Desc(),
      images(y, op.y), stride, gaps, padding, padding, attributes_of(op));
}

/// Packs row-major weights into the layout that oneDNN chooses for a convolution.
struct PackForOnednn final : Packing {
  PackForOnednn(const PackedConvolution& op, const Desc& chosen)
      : Packing({.shape = {static_cast<int64_t>(chosen.get_size())}, .dtype = DType::uint8}),
        plain(weights_of(op, false)),
        packed(chosen),
        for_signed(op.x.is_signed) {}
  [[nodiscard]] std::string_view name() const override { return "pack_for_onednn"; }
  void describe(Attributes& attributes) const override {
    attributes.add("for_signed", for_signed ? 1 : 0);
    for (const auto& numbers :
         {packed.get_dims(), packed.get_strides(), packed.get_inner_blks(), packed.get_inner_idxs()}) {
      for (const int64_t number : numbers) attributes.add("layout", static_cast<double>(number));
    }
  }
  [[nodiscard]] bool depends_on_input_shape() const override { return true; }

  Desc plain;
  Desc packed;
  bool for_signed;
};

class OnednnPackKernel final : public Kernel {
 public:
  OnednnPackKernel(const PackForOnednn& op, const KernelRequest& /*request*/)
      : reorder_(onednn_reorder(op.plain, op.packed), needs_.workspace) {}

  void run(const KernelCall& call) const override {
    reorder_.run({{DNNL_ARG_FROM, call.inputs[0]}, {DNNL_ARG_TO, call.outputs[0]}}, call.workspace);
  }

 private:
  OnednnStep reorder_;
};

class QuantizeKernel final : public Kernel {
 public:
  QuantizeKernel(const QuantizeWeights& op, const KernelRequest& /*request*/) : op_(op) {}

  void run(const KernelCall& call) const override {
    const std::span weights(call.input(0), static_cast<std::size_t>(op_.filters.shape.size()));
    if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); }))
      throw Error("a weight is NaN or infinite, which 8 bits cannot hold");
    parallel_for(op_.filters.count(), grain_for(op_.filters.depth()), [&](int64_t begin, int64_t end) {
      for (int64_t filter = begin; filter < end; ++filter) quantize(call, filter);
    });
  }

 private:
  void quantize(const KernelCall& call, int64_t filter) const {
    const int64_t depth = op_.filters.depth();
    const auto weight = [&](int64_t i) -> double { return call.input(0)[op_.filters.offset(filter, i)]; };
    double largest = 0;
    for (int64_t i = 0; i < depth; ++i) largest = std::max(largest, std::abs(weight(i)));
    const double steps_per_unit = largest > 0 ? op_.limit / largest : 0;
    for (int64_t i = 0; i < depth; ++i)
      call.output<std::int8_t>(0)[(filter * depth) + i] =
          static_cast<std::int8_t>(std::lrint(weight(i) * steps_per_unit));
    call.output(1)[filter] = static_cast<float>(op_.factor * largest / op_.limit);
  }

  QuantizeWeights op_;
};

class PackedOnednnKernel final : public Kernel {
 public:
  PackedOnednnKernel(const PackedConvolution& op, const KernelRequest& /*request*/)
      : PackedOnednnKernel(op, describe_packed(op)) {}
  PackedOnednnKernel(const PackedConvolution& op, const dnnl::convolution_forward::primitive_desc& chosen)
      : op_(op),
        convolve_(chosen, needs_.workspace),
        rest_({.addend = op.convolution.epilogue.addend,
               .relu = op.convolution.epilogue.relu && !op.y.is_8_bit()},
              op.result, true) {
    needs_.input_layouts = {Layout::channels_last, Layout::row_major, Layout::channels_last,
                            Layout::channels_last};
    needs_.output_layouts = {Layout::channels_last};
    needs_.packing = {std::make_shared<PackForOnednn>(op, chosen.weights_desc())};
  }

  void run(const KernelCall& call) const override {
    rest_.load_addend(call);
    convolve_.run({{DNNL_ARG_SRC, call.inputs[0]},
                   {DNNL_ARG_WEIGHTS, call.inputs[1]},
                   {DNNL_ARG_BIAS, op_.convolution.epilogue.bias_in(call)},
                   {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, op_.x.is_8_bit() ? call.inputs.back() : nullptr,
                    op_.filters.count()},
                   {DNNL_ARG_DST, call.outputs[0]}},
                  call.workspace);
    rest_.finish(call);
  }

 private:
  PackedConvolution op_;
  OnednnStep convolve_;
  LibraryEpilogue rest_;
};

bool takes_packed_onednn(const Op& op, const KernelRequest& /*request*/) {
  return static_cast<const PackedConvolution&>(op).needs_onednn();
}

const bool packed_onednn_registered =
    register_kernel<PackForOnednn, OnednnPackKernel>(Device::Kind::cpu) &&
    register_kernel<QuantizeWeights, QuantizeKernel>(Device::Kind::cpu) &&
    register_kernel<PackedConvolution, PackedOnednnKernel>(
        Device::Kind::cpu, {.accepts = takes_packed_onednn, .algorithm = "oneDNN"});

}  // namespace

// oneDNN halves the weights by itself where sums saturate, but only for a signed input.
QuantizeWeights::QuantizeWeights(const Filters& weights, const Quantization& x, float times)
    : Packing({.shape = {weights.count(), weights.depth()}, .dtype = DType::uint8}),
      filters(weights),
      limit(!x.is_signed && sums_saturate() ? 63 : 127),
      factor(times) {}

// oneDNN 3.13 computes wrong sums for some groups that have one signed input channel and many filters. Such
// narrow groups cannot fill its four-channel dot products anyway.
bool PackedConvolution::suits_int8(const Convolution& op) {
  const Shape& weight = op.shapes.weight;
  const bool is_depthwise = weight[0] == op.options.groups && weight[1] == 1;
  return op.options.groups == 1 || weight[1] >= 4 || is_depthwise;
}

}  // namespace sluice::detail
