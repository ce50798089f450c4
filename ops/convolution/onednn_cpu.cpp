#include <array>
#include <optional>

#include "ops/convolution/convolution.h"
#include "ops/cpu/instructions.h"
#include "ops/cpu/onednn.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {
namespace {

using Desc = dnnl::memory::desc;

Desc any_order(const Shape& shape, DType dtype) {
  return {dnnl::memory::dims(shape.begin(), shape.end()), onednn_type(dtype), dnnl::memory::format_tag::any};
}

/// Returns the type of the weight, or of its gradient.
DType weight_dtype(const Convolution& op, DType dtype) { return op.float32_result ? DType::float32 : dtype; }

/// Returns the weight's shape for oneDNN, which gives the groups an axis of their own.
Shape weight_shape(const Convolution& op) {
  const Shape& weight = op.shapes.weight;
  const int groups = op.options.groups;
  return groups == 1 ? weight : Shape{groups, weight[0] / groups, weight[1], weight[2], weight[3]};
}

std::optional<Layout> layout_of(const Desc& desc, const Shape& shape, DType dtype) {
  for (const Layout layout :
       {Layout::row_major, Layout::channels_last, Layout::blocked8, Layout::blocked16}) {
    const TensorType type{.shape = shape, .dtype = dtype, .layout = layout};
    if (shape[1] % channel_geometry(type).block == 0 && onednn_desc(type) == desc) return layout;
  }
  return std::nullopt;
}

/// Holds a oneDNN primitive descriptor and the layouts that it requires for its three arrays.
struct Choice {
  dnnl::primitive_desc pass;
  Desc x;
  Desc weight;
  Desc y;
};

Choice describe(const Convolution& op, DType dtype, const Desc& x, const Desc& y) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const Desc weight = any_order(weight_shape(op), dtype);
  const dnnl::memory::dims stride{op.options.stride.height, op.options.stride.width};
  const dnnl::memory::dims padding{op.options.padding.height, op.options.padding.width};
  const dnnl::memory::dims gaps{op.options.dilation.height - 1, op.options.dilation.width - 1};
  const dnnl::primitive_attr attributes =
      onednn_attributes(op.epilogue.addend && op.pass == ConvPass::forward);
  const Desc bias = op.epilogue.bias
                        ? Desc({op.shapes.weight[0]}, onednn_type(dtype), dnnl::memory::format_tag::a)
                        : Desc();
  const auto forward =
      onednn_description<dnnl::convolution_forward>(dnnl::prop_kind::forward_training, kDirect, x, weight,
                                                    bias, y, stride, gaps, padding, padding, attributes);
  if (op.pass == ConvPass::forward)
    return {forward, forward.src_desc(), forward.weights_desc(), forward.dst_desc()};
  if (op.pass == ConvPass::backward_data) {
    const auto pass = onednn_description<dnnl::convolution_backward_data>(
        kDirect, x, weight, y, stride, gaps, padding, padding, forward, attributes);
    return {pass, pass.diff_src_desc(), pass.weights_desc(), pass.diff_dst_desc()};
  }
  const auto pass = onednn_description<dnnl::convolution_backward_weights>(
      kDirect, x, any_order(weight_shape(op), weight_dtype(op, dtype)), y, stride, gaps, padding, padding,
      forward, attributes);
  return {pass, pass.src_desc(), pass.diff_weights_desc(), pass.diff_dst_desc()};
}

/// Uses oneDNN's preferred layouts if Sluice has them (it never pads channels), and otherwise channels-last.
Choice choose(const Convolution& op, DType dtype) {
  const auto& [x, weight, y] = op.shapes;
  Choice preferred = describe(op, dtype, any_order(x, dtype), any_order(y, dtype));
  // With blocked channels, a wide padding can leave only the reference loops, which are far slower.
  const bool is_tuned = !std::string_view(preferred.pass.impl_info_str()).starts_with("ref");
  if (is_tuned && layout_of(preferred.x, x, dtype).has_value() &&
      layout_of(preferred.y, y, dtype).has_value())
    return preferred;
  return describe(op, dtype, onednn_desc({.shape = x, .dtype = dtype, .layout = Layout::channels_last}),
                  onednn_desc({.shape = y, .dtype = dtype, .layout = Layout::channels_last}));
}

/// Weights stay row-major for their optimiser, and are reordered through the workspace.
dnnl::reorder::primitive_desc weight_reorder(const Convolution& op, const Desc& packed) {
  using Tag = dnnl::memory::format_tag;
  const Desc plain(packed.get_dims(), packed.get_data_type(),
                   op.options.groups == 1 ? Tag::oihw : Tag::goihw);
  return op.pass == ConvPass::backward_weight ? onednn_reorder(packed, plain) : onednn_reorder(plain, packed);
}

class OnednnConvolution final : public Kernel {
 public:
  OnednnConvolution(const Convolution& op, const KernelRequest& request)
      : OnednnConvolution(op, request, choose(op, request.inputs[0].dtype)) {}
  OnednnConvolution(const Convolution& op, const KernelRequest& request, const Choice& choice)
      : pass_(op.pass),
        epilogue_(op.epilogue),
        rest_(op.epilogue, request.outputs[0], true),
        convolve_(choice.pass, needs_.workspace),
        reorder_(weight_reorder(op, choice.weight), needs_.workspace),
        packed_(needs_.workspace, choice.weight.get_size()) {
    const DType dtype = request.inputs[0].dtype;
    const Layout x = layout_of(choice.x, op.shapes.x, dtype).value_or(Layout::channels_last);
    const Layout y = layout_of(choice.y, op.shapes.y, dtype).value_or(Layout::channels_last);
    if (pass_ == ConvPass::backward_weight) {
      needs_.input_layouts = {x, y};
      return;
    }
    const bool forward = pass_ == ConvPass::forward;
    needs_.input_layouts = {forward ? x : y, Layout::row_major};
    needs_.input_layouts.resize(request.inputs.size(), forward ? y : x);
    needs_.output_layouts = {forward ? y : x};
    if (forward || !epilogue_.addend) return;
    const TensorType flat = request.outputs[0].with(Layout::row_major);
    term_ = Scratch(needs_.workspace, flat.bytes());
    add_ = prepare_kernel(Binary(BinaryFunction::add), {std::array{flat, flat}, {&flat, 1}, flat.device});
  }

  void run(const KernelCall& call) const override {
    void* packed = packed_.in(call.workspace);
    if (pass_ == ConvPass::backward_weight) {
      convolve_.run({{DNNL_ARG_SRC, call.input(0)},
                     {DNNL_ARG_DIFF_DST, call.input(1)},
                     {DNNL_ARG_DIFF_WEIGHTS, packed}},
                    call.workspace);
      reorder_.run({{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, call.output(0)}}, call.workspace);
      return;
    }
    reorder_.run({{DNNL_ARG_FROM, call.input(1)}, {DNNL_ARG_TO, packed}}, call.workspace);
    pass_ == ConvPass::forward ? forward(call, packed) : backward_data(call, packed);
  }

 private:
  void forward(const KernelCall& call, const void* weight) const {
    rest_.load_addend(call);
    convolve_.run({{DNNL_ARG_SRC, call.input(0)},
                   {DNNL_ARG_WEIGHTS, weight},
                   {DNNL_ARG_BIAS, epilogue_.bias_in(call)},
                   {DNNL_ARG_DST, call.output(0)}},
                  call.workspace);
    rest_.finish(call);
  }

  /// oneDNN cannot accumulate in this pass, so with an addend the result goes through the workspace.
  void backward_data(const KernelCall& call, const void* weight) const {
    void* term = add_ == nullptr ? call.outputs[0] : term_.in(call.workspace);
    convolve_.run({{DNNL_ARG_DIFF_DST, call.input(0)}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DIFF_SRC, term}},
                  call.workspace);
    if (add_ != nullptr)
      add_->run({std::array<const void*, 2>{epilogue_.addend_in(call), term}, call.outputs});
  }

  ConvPass pass_;
  Epilogue epilogue_;
  LibraryEpilogue rest_;
  OnednnStep convolve_;
  OnednnStep reorder_;
  Scratch packed_;
  Scratch term_;
  std::shared_ptr<const Kernel> add_;
};

const bool onednn_registered =
    register_kernel<Convolution, OnednnConvolution>(Device::Kind::cpu) &&
    register_kernel<Convolution, OnednnConvolution>(
        Device::Kind::cpu,
        {.floats = Floats::all, .accepts = convolves_in_bfloat16, .algorithm = "bfloat16"});

}  // namespace

bool convolves_in_bfloat16(const Op& call, const KernelRequest& request) {
  const auto& op = static_cast<const Convolution&>(call);
  // An instruction takes a pair of channels, so convolutions with few channels in a group gain nothing.
  constexpr std::int64_t kFewestChannels = 8;
  return request.inputs[0].dtype == DType::bfloat16 && has_bfloat16_dot() &&
         op.shapes.weight[1] >= kFewestChannels;
}

}  // namespace sluice::detail
