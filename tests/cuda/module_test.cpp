// Loads the CUDA module as the library does, but whether or not there is a driver.
#include <dlfcn.h>
#include <sluice/error.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>
#include <string>

#include "engine/gpu/stream.h"
#include "ops/comm/server/server_exchange.h"
#include "ops/core/primitives.h"
#include "ops/kernel/kernel.h"
#include "ops/normalization/batch_norm.h"
#include "ops/recurrent/whole_layer.h"
#include "ops/reduction/reduction.h"

namespace sluice::detail {
namespace {

bool is_loaded(const char* library) { return dlopen(library, RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

// Sampled before any test can load the module.
const bool cuda_loaded_at_start = std::ranges::any_of(
    std::initializer_list<const char*>{kCudaModule, "libcuda.so.1", "libcudnn.so.9"}, is_loaded);

CudaEntryPoint load_module() {
  Dl_info library{};
  REQUIRE(dladdr(reinterpret_cast<void*>(&gpu_count), &library) != 0);
  const auto path = std::filesystem::path(library.dli_fname).replace_filename(kCudaModule);
  REQUIRE(std::filesystem::exists(path));
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread
    // The driver is the one NVIDIA library that the module must do without.
    const bool is_nvidias =
        reason.starts_with("libcu") || reason.starts_with("libnccl") || reason.starts_with("libnvrtc");
    if (is_nvidias && !reason.starts_with("libcuda.so")) SKIP(reason);
    FAIL(reason);
  }
  void* entry = dlsym(module, kCudaEntryPoint);
  REQUIRE(entry != nullptr);
  return reinterpret_cast<CudaEntryPoint>(entry);
}

/// Only the CPU has these. Most are a predictor's.
bool is_only_for_cpu(std::string_view mangled_name) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"PackPanels", "PackWinogradFilters", "PackForOnednn",
                                              "PackedConvolution", "QuantizeWeights", "InferencePool",
                                              "Requantize", "Histogram", "FusedMatmul", "PackMatrix",
                                              "IntegerMatmul", "PackIntegerMatrix"},
      [&](std::string_view name) { return mangled_name.ends_with(std::string(name) + "E"); });
}

TEST_CASE("the library starts without the module or NVIDIA's libraries") {
  CHECK_FALSE(cuda_loaded_at_start);
}

TEST_CASE("the module registers a GPU kernel for every operator that has a CPU kernel") {
  load_module();
  const std::vector<KernelEntry> kernels = registered_kernels();
  const auto kernels_of = [&](std::type_index op, Device::Kind device) {
    // A named algorithm is only a faster way to serve some calls.
    return std::ranges::count_if(kernels, [&](const KernelEntry& entry) {
      return entry.op == op && entry.device == device && entry.options.algorithm.empty();
    });
  };
  REQUIRE(std::ranges::count(kernels, Device::Kind::cpu, &KernelEntry::device) > 0);
  for (const KernelEntry& entry : kernels) {
    INFO(entry.op.name());
    if (entry.op == typeid(ServerExchange)) continue;  // servers are reached from the host
    if (entry.op == typeid(WholeLayer) || entry.op == typeid(WholeLayerBackward)) continue;
    if (entry.op == typeid(AddBatchNorm) || entry.op == typeid(SumOfRows) || is_only_for_cpu(entry.op.name()))
      continue;
    CHECK(kernels_of(entry.op, Device::Kind::cpu) > 0);
    CHECK(kernels_of(entry.op, Device::Kind::gpu) >= kernels_of(entry.op, Device::Kind::cpu));
  }
  CHECK(kernels_of(typeid(Transfer), Device::Kind::gpu) == 1);
  CHECK(kernels_of(typeid(AddBatchNorm), Device::Kind::gpu) == 1);
  CHECK(kernels_of(typeid(WholeLayer), Device::Kind::gpu) == 1);
  CHECK(kernels_of(typeid(WholeLayerBackward), Device::Kind::gpu) == 1);
}

TEST_CASE("with no driver, the entry point says so, each time it is called") {
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr) SKIP("this machine has an NVIDIA driver");
  const CudaEntryPoint entry = load_module();
  CHECK_THROWS_AS(entry(), Error);
  CHECK_THROWS_WITH(entry(), "no NVIDIA driver is installed");
}

}  // namespace
}  // namespace sluice::detail
