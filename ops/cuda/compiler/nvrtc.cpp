#include "ops/cuda/compiler/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>
#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <vector>

#include "ops/kernel/tuning.h"

namespace sluice::detail::cuda {
namespace {

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS)
    throw Error(fmt::format("NVRTC cannot compile a kernel: {}", nvrtcGetErrorString(status)));
}

std::string with_entry(const std::string& source) {
  return fmt::format(R"(#include "ops/cuda/compiler/standard.cuh"
#include "ops/cuda/block.cuh"
{}
using namespace sluice::detail::cuda;
extern "C" __global__ void __launch_bounds__(kThreads) {}(const __grid_constant__ Program program) {{
  __shared__ Program::Shared shared;
  CudaBlock block{{.index = blockIdx.x}};
  program.run(block, shared);
}}
)",
                     source, kProgramEntry);
}

int nearest_supported(int architecture) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> supported(count);
  check(nvrtcGetSupportedArchs(supported.data()));
  std::erase_if(supported, [&](int each) { return each > architecture; });
  return supported.empty() ? architecture : std::ranges::max(supported);
}

template <typename Size, typename Get>
std::string output_of(nvrtcProgram program, Size size, Get get) {
  std::size_t bytes = 0;
  check(size(program, &bytes));
  std::string output(bytes, '\0');
  check(get(program, output.data()));
  return output;
}

std::string compile(const std::string& source, int architecture) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : embedded_headers()) {
    names.push_back(name);
    texts.push_back(text);
  }
  // standard.cuh has all that is used of these.
  for (const char* name :
       {"cmath", "cstddef", "cstdint", "cstdlib", "cstring", "iosfwd", "string", "type_traits"}) {
    names.push_back(name);
    texts.push_back("");
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "program.cu", static_cast<int>(names.size()),
                           texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);

  const int target = nearest_supported(architecture);
  const std::string for_gpu =
      fmt::format("--gpu-architecture={}_{}", target == architecture ? "sm" : "compute", target);
  // Without contraction, a value has the same bits in every kernel that recomputes it.
  const std::array options{for_gpu.c_str(), "--std=c++20", "--device-as-default-execution-space",
                           "--fmad=false"};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
  if (status != NVRTC_SUCCESS) {
    throw Error(fmt::format(
        "NVRTC cannot compile a kernel ({}); SLUICE_DISABLE_FAST_PATHS=nvrtc does without it:\n{}",
        nvrtcGetErrorString(status), output_of(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str()));
  }
  return target == architecture ? output_of(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
                                : output_of(program, nvrtcGetPTXSize, nvrtcGetPTX);
}

/// NVRTC opens this library by its bare name, which fails if NVRTC itself was found through a RUNPATH.
void load_builtins(int major, int minor) {
  Dl_info nvrtc{};
  if (dladdr(reinterpret_cast<void*>(&nvrtcVersion), &nvrtc) == 0) return;
  const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(std::filesystem::path(nvrtc.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
}

/// Prepares the compiler, and returns what its output depends on besides the source.
std::string start_compiler() {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  load_builtins(major, minor);
  std::string headers;
  for (const EmbeddedHeader& header : embedded_headers()) headers += header.text;
  return fmt::format("NVRTC {}.{}, headers {:x}", major, minor, std::hash<std::string>()(headers));
}

}  // namespace

std::string program_image(const std::string& source, int architecture) {
  static const auto* const compiler = new std::string(start_compiler());
  const std::string whole = with_entry(source);
  const std::string key = fmt::format("{}, sm_{}\n{}", *compiler, architecture, whole);
  if (std::optional<std::string> known = recall_code(key)) return std::move(*known);
  std::string image = compile(whole, architecture);
  remember_code(key, image);
  return image;
}

}  // namespace sluice::detail::cuda
