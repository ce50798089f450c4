#include <cuda_runtime_api.h>
#include <cufftXt.h>
#include <fmt/format.h>

#include <mutex>

#include "ops/cuda/device_scope.h"
#include "ops/cuda/launch.h"
#include "ops/cuda/lazy_library.h"
#include "ops/fft/fourier.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {
namespace {

const LazyLibrary& cufft() {
  static const auto* const library = new LazyLibrary("cufft", CUFFT_VER_MAJOR);
  return *library;
}

void check_cufft(cufftResult status, std::string_view action) {
  if (status == CUFFT_SUCCESS) return;
  throw Error(fmt::format("cuFFT cannot {}: {}", action,
                          status == CUFFT_ALLOC_FAILED
                              ? "it has run out of memory"
                              : fmt::format("its status is {}", static_cast<int>(status))));
}

class CufftPlan {
 public:
  explicit CufftPlan(int device) : device_(device) {
    const auto create = SLUICE_IMPORT(cufft(), cufftCreate);
    const DeviceScope scope(device);
    check_cufft(create(&handle_), "start");
  }
  ~CufftPlan() {
    try {
      const DeviceScope scope(device_);
      SLUICE_IMPORT(cufft(), cufftDestroy)(handle_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device, or the exit
    }
  }
  CufftPlan(const CufftPlan&) = delete;
  CufftPlan& operator=(const CufftPlan&) = delete;

  [[nodiscard]] cufftHandle get() const { return handle_; }

 private:
  int device_;
  cufftHandle handle_ = 0;
};

class CufftKernel final : public Kernel {
 public:
  CufftKernel(const Fourier& op, const KernelRequest& request)
      : op_(op),
        input_(request.inputs[0]),
        count_(input_.shape.size() / op.input_size()),
        plan_(request.device.index) {
    const bool is_double = input_.dtype == DType::float64;
    const cudaDataType real = is_double ? CUDA_R_64F : CUDA_R_32F;
    const cudaDataType pair = is_double ? CUDA_C_64F : CUDA_C_32F;
    long long length = op.length;
    std::size_t work_bytes = 0;
    const DeviceScope scope(request.device.index);
    check_cufft(SLUICE_IMPORT(cufft(), cufftSetAutoAllocation)(plan_.get(), 0), "plan");
    // With no embedding, the signals lie one after the other and the strides are ignored.
    check_cufft(SLUICE_IMPORT(cufft(), cufftXtMakePlanMany)(
                    plan_.get(), 1, &length, nullptr, 1, 1, op.kind == FourierKind::from_real ? real : pair,
                    nullptr, 1, 1, op.kind == FourierKind::to_real ? real : pair, count_, &work_bytes, pair),
                "plan");
    work_ = Scratch(needs_.workspace, work_bytes);
    if (op.kind == FourierKind::to_real) spectrum_ = Scratch(needs_.workspace, input_.bytes());
    // A plan also holds tables on the device, so the cache should keep few.
    add_to_footprint(std::size_t{1} << 20U);
  }

  void run(const KernelCall& call) const override {
    cudaStream_t stream = native(*call.stream);
    // Out of place, only a transform to reals writes into its input.
    void* input =
        op_.kind == FourierKind::to_real ? hermitian_copy(call, stream) : const_cast<void*>(call.inputs[0]);
    const std::scoped_lock lock(mutex_);
    check_cufft(SLUICE_IMPORT(cufft(), cufftSetStream)(plan_.get(), stream), "use a stream");
    if (call.workspace != nullptr)
      check_cufft(SLUICE_IMPORT(cufft(), cufftSetWorkArea)(plan_.get(), work_.in(call.workspace)),
                  "use a workspace");
    check_cufft(SLUICE_IMPORT(cufft(), cufftXtExec)(plan_.get(), input, call.outputs[0],
                                                    op_.is_inverse() ? CUFFT_INVERSE : CUFFT_FORWARD),
                "transform");
  }

 private:
  /// cuFFT's result is undefined unless the terms that are their own mirror images are real.
  void* hermitian_copy(const KernelCall& call, cudaStream_t stream) const {
    auto* const copy = spectrum_.in<std::byte>(call.workspace);
    const std::size_t part = size_of(input_.dtype);
    const std::size_t pitch = op_.input_size() * part;
    const auto clear = [&](std::size_t offset) {
      check_runtime(cudaMemset2DAsync(copy + offset, pitch, 0, part, count_, stream), "prepare a spectrum");
    };
    check_runtime(cudaMemcpyAsync(copy, call.inputs[0], input_.bytes(), cudaMemcpyDeviceToDevice, stream),
                  "copy a spectrum");
    clear(part);
    if (op_.length % 2 == 0) clear(pitch - part);
    return copy;
  }

  Fourier op_;
  TensorType input_;
  std::int64_t count_;
  CufftPlan plan_;
  /// The stream and the workspace are state of the plan.
  mutable std::mutex mutex_;
  Scratch work_;
  Scratch spectrum_;
};

const bool cufft_registered = register_kernel<Fourier, CufftKernel>(Device::Kind::gpu);

}  // namespace
}  // namespace sluice::detail::cuda
