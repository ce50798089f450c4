#include "ops/matmul/matmul_cuda.h"

#include <cublasLt.h>
#include <sluice/error.h>

#include <optional>
#include <string>

#include "ops/core/kernel.h"
#include "ops/core/walks.h"
#include "ops/creation/fill_cuda.h"
#include "ops/cuda/per_device.h"
#include "ops/cuda/status.h"
#include "ops/cuda/stream.h"
#include "ops/movement/movement_cuda.h"

namespace sluice::detail::cuda {
namespace {

void check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error("cuBLASLt cannot " + std::string(action) + ": " + cublasLtGetStatusString(status));
}

/// The stream and the workspace are arguments of each call, so one handle serves a whole device.
class CublasHandle {
 public:
  CublasHandle() {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle), "start");
    handle_.reset(handle);
  }
  [[nodiscard]] cublasLtHandle_t get() const { return handle_.get(); }

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

MatrixLayout make_layout(const ColumnMajorMatrix& matrix) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, static_cast<std::uint64_t>(matrix.rows),
                                   static_cast<std::uint64_t>(matrix.columns), matrix.rows),
        "describe a matrix");
  return MatrixLayout(layout);
}

/// CUBLAS_COMPUTE_32F is true float32: TF32 is a compute type of its own.
Operation make_operation(const ColumnMajorProduct& product, const float* bias) {
  cublasLtMatmulDesc_t created = nullptr;
  check(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describe a product");
  Operation operation(created);
  const auto set = [created]<typename T>(cublasLtMatmulDescAttributes_t name, const T& value) {
    check(cublasLtMatmulDescSetAttribute(created, name, static_cast<const void*>(&value), sizeof(T)),
          "describe a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, product.left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, product.right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
  return operation;
}

Preference make_preference() {
  constexpr std::uint64_t kWorkspaceLimit = std::uint64_t{32} << 20U;
  cublasLtMatmulPreference_t created = nullptr;
  check(cublasLtMatmulPreferenceCreate(&created), "describe a search");
  Preference preference(created);
  check(cublasLtMatmulPreferenceSetAttribute(created, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &kWorkspaceLimit, sizeof(kWorkspaceLimit)),
        "describe a search");
  return preference;
}

/// A product with no empty side, and the algorithm that cuBLASLt ranks first for it.
class Gemm {
 public:
  Gemm(const ColumnMajorProduct& product, int device, bool bias)
      : product_(product),
        handle_(per_device<CublasHandle>(device).get()),
        left_(make_layout(product.left)),
        right_(make_layout(product.right)),
        result_(make_layout(product.result)) {
    const DeviceScope scope(device);
    // The search reads only the alignment of the bias's address.
    alignas(256) static constexpr float kAlignedBias = 0;
    adds_bias_ = bias && search(&kAlignedBias);
    if (!adds_bias_ && !search(nullptr)) throw Error("cuBLASLt has no algorithm for these shapes");
  }

  [[nodiscard]] bool adds_bias() const { return adds_bias_; }
  [[nodiscard]] std::size_t workspace() const { return choice_.workspaceSize; }

  /// result = a·b + beta·result, plus the bias if it `adds_bias`.
  void run(const KernelCall& call, float beta) const {
    const float alpha = 1;
    const Operation operation = make_operation(product_, adds_bias_ ? call.input(2) : nullptr);
    check(cublasLtMatmul(handle_, operation.get(), &alpha, call.input(1), left_.get(), call.input(0),
                         right_.get(), &beta, call.output(0), result_.get(), call.output(0), result_.get(),
                         &choice_.algo, call.workspace, workspace(), native(*call.stream)),
          "multiply matrices");
  }

 private:
  bool search(const float* bias) {
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle_, make_operation(product_, bias).get(), left_.get(), right_.get(), result_.get(),
        result_.get(), make_preference().get(), 1, &choice_, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    // With a bias, a matrix of one row or one column may be refused in this way instead.
    if (status == CUBLAS_STATUS_INVALID_VALUE && bias != nullptr) return false;
    check(status, "rank its algorithms");
    return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  ColumnMajorProduct product_;
  cublasLtHandle_t handle_;
  MatrixLayout left_;
  MatrixLayout right_;
  MatrixLayout result_;
  cublasLtMatmulHeuristicResult_t choice_{};
  bool adds_bias_ = false;
};

class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Matmul& op, const KernelRequest& request) : size_(request.outputs[0].shape.size()) {
    const Shape& a = request.inputs[0].shape;
    const TensorType& result = request.outputs[0];
    const bool bias = request.inputs.size() > 2;
    if (a.size() > 0) {
      gemm_.emplace(column_major_product(op, a, request.inputs[1].shape, result.shape), request.device.index,
                    bias);
      needs_.workspace = gemm_->workspace();
    }
    if (bias && !(gemm_ && gemm_->adds_bias())) bias_rows_ = broadcast_walk(result, request.inputs[2]);
  }

  void run(const KernelCall& call) const override {
    if (bias_rows_) {
      for_each(*call.stream, size_, Gather<float>{*bias_rows_, call.input(2), call.output(0)});
    } else if (!gemm_) {
      for_each(*call.stream, size_, FillWith<float>{0.0F, call.output(0)});
    }
    if (gemm_) gemm_->run(call, bias_rows_ ? 1.0F : 0.0F);
  }

 private:
  std::int64_t size_;
  /// Absent where K is 0.
  std::optional<Gemm> gemm_;
  /// Present where the bias has to be copied into the result first.
  std::optional<StridedWalk> bias_rows_;
};

const bool registered = register_kernel<Matmul, MatmulKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
