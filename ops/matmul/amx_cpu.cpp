// oneDNN multiplies bfloat16 on CPUs with AMX, which is several times as fast as the vector instructions.
#include <algorithm>

#include "ops/cpu/onednn.h"
#include "ops/kernel/kernel.h"
#include "ops/matmul/fused_matmul.h"

namespace sluice::detail {
namespace {

/// Describes a stack of matrices as the matmul reads them.
dnnl::memory::desc matrices(Region stored, bool transposed = false) {
  // An axis of size 1 may have any stride, and oneDNN recognises a layout only by the usual ones.
  for (int axis = stored.shape.rank() - 1; axis >= 0; --axis) {
    if (stored.shape[axis] > 1) continue;
    stored.strides[axis] = 1;
    for (int inner = axis + 1; inner < stored.shape.rank(); ++inner)
      stored.strides[axis] = std::max(stored.strides[axis], stored.strides[inner] * stored.shape[inner]);
  }
  if (transposed) {
    std::swap(stored.shape[-1], stored.shape[-2]);
    std::swap(stored.strides[-1], stored.strides[-2]);
  }
  return {{stored.shape.begin(), stored.shape.end()},
          dnnl::memory::data_type::bf16,
          dnnl::memory::dims(stored.strides.begin(), stored.strides.end())};
}

/// Describes the matmul with the inputs in `strided` read as the views that they are.
dnnl::matmul::primitive_desc describe_amx(const Matmul& op, const KernelRequest& request, Slots strided) {
  const auto operand = [&](std::size_t index, const Shape& shape) {
    if (contains(strided, index)) return *request.view(index);
    const std::int64_t count = shape.size() / (shape[-1] * shape[-2]);
    return Region(strided == 0 && op.batched ? Shape{count, shape[-2], shape[-1]} : shape);
  };
  const Shape& result = request.outputs[0].shape;
  return onednn_description<dnnl::matmul>(
      matrices(operand(0, request.inputs[0].shape), op.transpose_a),
      matrices(operand(1, request.inputs[1].shape), op.transpose_b),
      op.epilogue.bias ? matrices(Region({1, result[-1]})) : dnnl::memory::desc(),
      matrices(operand(2, result)), onednn_attributes(op.epilogue.addend.has_value()));
}

/// Returns the views that oneDNN has a fast kernel for: at best, those whose rows or columns are contiguous.
Slots readable_views(const Matmul& op, const KernelRequest& request) {
  Slots strided = 0;
  for (const std::size_t i : {0, 1}) {
    const Region* view = request.view(i);
    if (view == nullptr || std::ranges::min(view->strides) < 1) continue;
    const auto is_unit = [&](int axis) { return view->strides[axis] == 1 || view->shape[axis] == 1; };
    if (!is_unit(-1) && !is_unit(-2)) continue;
    try {
      if (!std::string_view(describe_amx(op, request, strided | slot(i)).impl_info_str()).starts_with("ref"))
        strided |= slot(i);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the view is then copied
    }
  }
  return strided;
}

class AmxKernel final : public Kernel {
 public:
  AmxKernel(const Matmul& op, const KernelRequest& request)
      : AmxKernel(op, request, readable_views(op, request)) {}

  void run(const KernelCall& call) const override {
    rest_.load_addend(call);
    matmul_.run({{DNNL_ARG_SRC, call.inputs[0]},
                 {DNNL_ARG_WEIGHTS, call.inputs[1]},
                 {DNNL_ARG_BIAS, epilogue_.bias_in(call)},
                 {DNNL_ARG_DST, call.outputs[0]}},
                call.workspace);
    rest_.finish(call);
  }

 private:
  AmxKernel(const Matmul& op, const KernelRequest& request, Slots strided)
      : epilogue_(op.epilogue),
        rest_(op.epilogue, request.outputs[0], true),
        matmul_(describe_amx(op, request, strided), needs_.workspace) {
    needs_.strided_inputs = strided;
  }

  Epilogue epilogue_;
  LibraryEpilogue rest_;
  OnednnStep matmul_;
};

bool takes_amx(const Op& op, const KernelRequest& request) {
  return suits_amx(request.inputs[0].dtype, op.flops(request.inputs));
}

const bool amx_registered = register_kernel<Matmul, AmxKernel>(
    Device::Kind::cpu, {.floats = Floats::all, .accepts = takes_amx, .algorithm = "AMX"});

}  // namespace
}  // namespace sluice::detail
