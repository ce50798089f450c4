#include "ops/matmul/matmul_cuda.h"

#include <cublasLt.h>
#include <fmt/format.h>
#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string>

#include "ops/cuda/device_scope.h"
#include "ops/cuda/status.h"
#include "ops/cuda/stream.h"
#include "ops/matmul/matmul_kernel_cuda.h"

namespace sluice::detail::cuda {
namespace {

void check_blas(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error("cuBLASLt cannot " + std::string(action) + ": " + cublasLtGetStatusString(status));
}

/// The stream and the workspace are arguments of each call, so one handle serves a whole device.
class CublasHandle {
 public:
  CublasHandle() {
    cublasLtHandle_t handle = nullptr;
    check_blas(cublasLtCreate(&handle), "start");
    handle_.reset(handle);
  }
  [[nodiscard]] cublasLtHandle_t get() const { return handle_.get(); }

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

cudaDataType cuda_type(DType dtype) {
  if (dtype == DType::float32) return CUDA_R_32F;
  return dtype == DType::float16 ? CUDA_R_16F : CUDA_R_16BF;
}

MatrixLayout make_layout(const ColumnMajorMatrix& matrix, std::int64_t count, DType dtype) {
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&layout, cuda_type(dtype), static_cast<std::uint64_t>(matrix.rows),
                                        static_cast<std::uint64_t>(matrix.columns), matrix.rows),
             "describe a matrix");
  MatrixLayout owned(layout);
  if (count == 1) return owned;
  if (count > INT32_MAX) throw Error("cuBLASLt takes fewer than 2^31 matrices at once");
  const auto batch = static_cast<std::int32_t>(count);
  const std::int64_t stride = matrix.rows * matrix.columns;
  check_blas(
      cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch),
      "describe a batch");
  check_blas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                              sizeof stride),
             "describe a batch");
  return owned;
}

/// CUBLAS_COMPUTE_32F is true float32: TF32 is a compute type of its own.
Operation make_operation(const ColumnMajorGemm& product, bool tf32, const void* bias) {
  cublasLtMatmulDesc_t created = nullptr;
  check_blas(cublasLtMatmulDescCreate(&created, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                      CUDA_R_32F),
             "describe a product");
  Operation operation(created);
  const auto set = [created]<typename T>(cublasLtMatmulDescAttributes_t name, const T& value) {
    check_blas(cublasLtMatmulDescSetAttribute(created, name, static_cast<const void*>(&value), sizeof(T)),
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

/// The heuristic assumes 256-byte alignment, which only the first matrix of a batch is sure to have.
std::uint32_t alignment_of(const ColumnMajorMatrix& matrix, std::int64_t count, DType dtype) {
  constexpr std::uint64_t kBest = 256;
  const std::uint64_t bytes = static_cast<std::uint64_t>(matrix.rows * matrix.columns) * size_of(dtype);
  return static_cast<std::uint32_t>(count == 1 ? kBest : std::gcd(kBest, bytes));
}

std::uint64_t workspace_limit(const KernelRequest& request) {
  constexpr std::uint64_t kAdvised = std::uint64_t{32} << 20U;
  return request.numerics.deterministic ? kAdvised
                                        : std::min<std::uint64_t>(kAdvised, request.workspace_limit);
}

Preference make_preference(const ColumnMajorGemm& product, DType dtype, std::uint64_t workspace) {
  cublasLtMatmulPreference_t created = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&created), "describe a search");
  Preference preference(created);
  check_blas(cublasLtMatmulPreferenceSetAttribute(created, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                  &workspace, sizeof workspace),
             "describe a search");
  // The other split-K reduction schemes round partial sums to the result's dtype.
  constexpr std::uint32_t kSchemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  check_blas(cublasLtMatmulPreferenceSetAttribute(created, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                  &kSchemes, sizeof(kSchemes)),
             "describe a search");
  for (const auto& [name, matrix] : {std::pair{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, product.left},
                                     {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, product.right},
                                     {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, product.result},
                                     {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, product.result}}) {
    const std::uint32_t bytes = alignment_of(matrix, product.count, dtype);
    check_blas(cublasLtMatmulPreferenceSetAttribute(created, name, &bytes, sizeof bytes),
               "describe a search");
  }
  return preference;
}

std::int32_t setting_of(const cublasLtMatmulAlgo_t& algorithm, cublasLtMatmulAlgoConfigAttributes_t name) {
  std::int32_t value = 0;
  std::size_t written = 0;
  check_blas(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, name, &value, sizeof value, &written),
             "describe an algorithm");
  return value;
}

bool races_on(Device device) {
  int major = 0;
  cuda::check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device.index),
              "identify a GPU");
  return algorithm_66_races(major, cublasLtGetVersion());
}

/// Runs a GEMM with no empty dimension, using cuBLASLt's highest-ranked algorithm that is safe for it.
class Gemm {
 public:
  Gemm(const Matmul& op, const KernelRequest& request, std::vector<std::int64_t> refused)
      : product_(column_major_gemm(op, request.inputs[0].shape, request.inputs[1].shape,
                                   request.outputs[0].shape)),
        epilogue_(op.epilogue),
        refused_(std::move(refused)),
        workspace_limit_(workspace_limit(request)),
        dtype_(request.outputs[0].dtype),
        tf32_(request.outputs[0].dtype == DType::float32 &&
              request.numerics.tf32 == Tf32::convolutions_and_products),
        handle_(per_device<CublasHandle>(request.device.index).get()),
        left_(make_layout(product_.left, product_.count, dtype_)),
        right_(make_layout(product_.right, product_.count, dtype_)),
        result_(make_layout(product_.result, product_.count, dtype_)) {
    const DeviceScope scope(request.device.index);
    if (races_on(request.device)) refused_.push_back(66);
    // The heuristic reads only the alignment of the bias pointer.
    alignas(256) static constexpr float kAlignedBias = 0;
    adds_bias_ = op.epilogue.bias.has_value() && search(&kAlignedBias);
    if (!adds_bias_ && !search(nullptr)) throw Error("cuBLASLt has no algorithm for these shapes");
  }

  [[nodiscard]] bool adds_bias() const { return adds_bias_; }
  [[nodiscard]] std::size_t workspace() const { return choice_.workspaceSize; }
  [[nodiscard]] bool uses_tf32() const { return tf32_; }
  [[nodiscard]] std::int64_t algorithm() const { return setting_of(choice_.algo, CUBLASLT_ALGO_CONFIG_ID); }
  [[nodiscard]] std::string variant() const {
    const auto setting = [this](auto name) { return setting_of(choice_.algo, name); };
    return fmt::format("algorithm {}, tile {}, stages {}, splits {}, option {}{}", algorithm(),
                       setting(CUBLASLT_ALGO_CONFIG_TILE_ID), setting(CUBLASLT_ALGO_CONFIG_STAGES_ID),
                       setting(CUBLASLT_ALGO_CONFIG_SPLITK_NUM), setting(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION),
                       tf32_ ? ", TF32" : "");
  }

  /// Computes a·b, plus the addend unless it is null, plus the bias if `adds_bias()` is true.
  void run(const KernelCall& call, const void* addend) const {
    const float alpha = 1;
    const float beta = addend != nullptr ? 1 : 0;
    const Operation operation =
        make_operation(product_, tf32_, adds_bias_ ? epilogue_.bias_in(call) : nullptr);
    check_blas(cublasLtMatmul(handle_, operation.get(), &alpha, call.input(1), left_.get(), call.input(0),
                              right_.get(), &beta, addend != nullptr ? addend : call.outputs[0],
                              result_.get(), call.output(0), result_.get(), &choice_.algo, call.workspace,
                              workspace(), native(*call.stream)),
               "multiply matrices");
  }

 private:
  bool search(const float* bias) {
    std::array<cublasLtMatmulHeuristicResult_t, 32> ranked{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle_, make_operation(product_, tf32_, bias).get(), left_.get(), right_.get(), result_.get(),
        result_.get(), make_preference(product_, dtype_, workspace_limit_).get(), ranked.size(),
        ranked.data(), &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    // With a bias, cuBLASLt may reject a matrix of one row or one column with this status instead.
    if (status == CUBLAS_STATUS_INVALID_VALUE && bias != nullptr) return false;
    check_blas(status, "rank its algorithms");
    for (const cublasLtMatmulHeuristicResult_t& proposal : std::span(ranked).first(found)) {
      if (proposal.state != CUBLAS_STATUS_SUCCESS || !is_sound(proposal.algo)) continue;
      choice_ = proposal;
      return true;
    }
    return false;
  }

  [[nodiscard]] bool is_sound(const cublasLtMatmulAlgo_t& algorithm) const {
    const std::int32_t id = setting_of(algorithm, CUBLASLT_ALGO_CONFIG_ID);
    if (std::ranges::count(refused_, id) > 0) return false;
    return id != 66 || !algorithm_66_miscomputes(product_, dtype_,
                                                 setting_of(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM));
  }

  ColumnMajorGemm product_;
  Epilogue epilogue_;
  std::vector<std::int64_t> refused_;
  std::uint64_t workspace_limit_;
  DType dtype_;
  bool tf32_;
  cublasLtHandle_t handle_;
  MatrixLayout left_;
  MatrixLayout right_;
  MatrixLayout result_;
  cublasLtMatmulHeuristicResult_t choice_{};
  bool adds_bias_ = false;
};

const bool matmul_registered = register_matmul_library<Gemm>();

}  // namespace
}  // namespace sluice::detail::cuda
