#include <algorithm>
#include <optional>

#include "ops/cpu/on_cpu.h"
#include "ops/cpu/onednn.h"
#include "ops/kernel/kernel.h"
#include "ops/matmul/plain.h"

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
          dnnl::memory::data_type::f32,
          dnnl::memory::dims(stored.strides.begin(), stored.strides.end())};
}

/// Describes the matmul with the inputs in `strided` read as the views that they are.
dnnl::matmul::primitive_desc describe(const Matmul& op, const KernelRequest& request, Slots strided) {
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
      if (!std::string_view(describe(op, request, strided | slot(i)).impl_info_str()).starts_with("ref"))
        strided |= slot(i);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the view is then copied
    }
  }
  return strided;
}

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Matmul& op, const KernelRequest& request)
      : epilogue_(op.epilogue),
        size_(request.outputs[0].shape.size()),
        rest_(op.epilogue, request.outputs[0], request.inputs[0].shape.size() > 0) {
    if (request.inputs[0].shape.size() == 0) return;
    needs_.strided_inputs = readable_views(op, request);
    matmul_.emplace(describe(op, request, needs_.strided_inputs), needs_.workspace);
  }

  void run(const KernelCall& call) const override {
    rest_.load_addend(call);
    if (matmul_.has_value()) {
      matmul_->run({{DNNL_ARG_SRC, call.input(0)},
                    {DNNL_ARG_WEIGHTS, call.input(1)},
                    {DNNL_ARG_BIAS, epilogue_.bias_in(call)},
                    {DNNL_ARG_DST, call.output(0)}},
                   call.workspace);
    } else if (!epilogue_.addend) {
      std::fill_n(call.output(0), size_, 0.0F);
    }
    rest_.finish(call);
  }

 private:
  Epilogue epilogue_;
  std::int64_t size_;
  LibraryEpilogue rest_;
  /// This is empty if K is 0, in which case there is nothing to sum.
  std::optional<OnednnStep> matmul_;
};

Gemm gemm_of(const Matmul& op, const KernelRequest& request) {
  return {.rows = request.outputs[0].shape[0],
          .columns = request.outputs[0].shape[1],
          .depth = request.inputs[0].shape[op.transpose_a ? 0 : 1],
          .transpose_a = op.transpose_a,
          .transpose_b = op.transpose_b,
          .adds = op.epilogue.addend.has_value()};
}

bool gains_from_packing(const Op& call, const KernelRequest& request) {
  const auto& op = static_cast<const Matmul&>(call);
  if (op.batched || !request.views.empty() || is_float64_or_integral(op, request)) return false;
  // Below these sizes, `sgemm` was measured to be slower than oneDNN's matmul.
  constexpr std::int64_t kLeastSize = 512;
  constexpr std::int64_t kLeastResult = std::int64_t{512} * 1024;
  const Gemm gemm = gemm_of(op, request);
  return std::min({gemm.rows, gemm.columns, gemm.depth}) >= kLeastSize &&
         gemm.rows * gemm.columns >= kLeastResult && onednn_has(dnnl::cpu_isa::avx2) &&
         !onednn_has(dnnl::cpu_isa::avx512_core);
}

/// Without AVX-512, oneDNN's `sgemm` beats its matmul on large matrices. It allocates its own buffers.
class SgemmKernel final : public Kernel {
 public:
  SgemmKernel(const Matmul& op, const KernelRequest& request)
      : gemm_(gemm_of(op, request)), rest_(op.epilogue, request.outputs[0], false) {}

  void run(const KernelCall& call) const override {
    rest_.load_addend(call);
    const dnnl::status status = onednn_gemm(gemm_, call.input(0), call.input(1), call.output(0));
    if (status == dnnl::status::out_of_memory) throw Error("there is no memory to pack the operands in");
    if (status != dnnl::status::success) throw Error("oneDNN's sgemm refused these sizes");
    rest_.finish(call);
  }

 private:
  Gemm gemm_;
  LibraryEpilogue rest_;
};

const bool registered = register_plain_matmul<OnCpu>() &&
                        register_kernel<Matmul, MatmulKernel>(Device::Kind::cpu) &&
                        register_kernel<Matmul, SgemmKernel>(
                            Device::Kind::cpu, {.accepts = gains_from_packing, .algorithm = "sgemm"});

}  // namespace
}  // namespace sluice::detail
