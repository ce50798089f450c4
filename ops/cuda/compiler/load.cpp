#include <cuda_runtime_api.h>

#include <mutex>
#include <unordered_map>

#include "ops/cuda/compiler/compiler.h"
#include "ops/cuda/compiler/nvrtc.h"
#include "ops/cuda/device_scope.h"
#include "ops/cuda/launch.h"
#include "ops/cuda/status.h"

namespace sluice::detail::cuda {
namespace {

/// A program stays loaded, since a CUDA graph or a queued launch may outlive any kernel that uses it.
class LoadedProgram final : public CompiledProgram {
 public:
  explicit LoadedProgram(std::string image) : image_(std::move(image)) {
    constexpr std::string_view kAction = "load a compiled kernel";
    cudaLibrary_t library = nullptr;
    check(cudaLibraryLoadData(&library, image_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), kAction);
    check(cudaLibraryGetKernel(&kernel_, library, kProgramEntry), kAction);
    // This loads the code onto the GPU now. At the first launch, that could wait for a running collective.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel_), kAction);
  }

  void launch(Stream& stream, std::int64_t blocks, const void* program,
              std::size_t /*bytes*/) const override {
    launch_function(stream, kernel_, blocks, program);
  }

 private:
  std::string image_;
  cudaKernel_t kernel_ = nullptr;
};

struct Programs {
  std::mutex mutex;
  std::unordered_map<std::string, std::shared_ptr<const CompiledProgram>> by_source;
};

int architecture_of(Device device) {
  constexpr std::string_view kAction = "identify a GPU";
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device.index), kAction);
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device.index), kAction);
  return (10 * major) + minor;
}

}  // namespace

std::shared_ptr<const CompiledProgram> compile_program(Device device, const std::string& source) {
  Programs& programs = per_device<Programs>(device.index);
  const std::scoped_lock lock(programs.mutex);
  if (const auto known = programs.by_source.find(source); known != programs.by_source.end())
    return known->second;
  const DeviceScope scope(device.index);
  auto loaded = std::make_shared<LoadedProgram>(program_image(source, architecture_of(device)));
  return programs.by_source[source] = std::move(loaded);
}

}  // namespace sluice::detail::cuda
