// Poses as NVIDIA's driver, without which cuDNN compiles no kernel. It accepts machine code and runs none.
#include <cuda.h>

namespace {

template <typename Handle>
CUresult hand_out(Handle* handle) {
  static char nothing = 0;
  *handle = reinterpret_cast<Handle>(&nothing);
  return CUDA_SUCCESS;
}

}  // namespace

/// The linker gives this every other name that cuDNN looks for.
extern "C" CUresult refuse() { return CUDA_ERROR_NOT_SUPPORTED; }

// NOLINTBEGIN(readability-named-parameter,readability-identifier-naming): the names are those of cuda.h
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuLibraryUnload(CUlibrary) { return CUDA_SUCCESS; }
CUresult cuLibraryGetKernel(CUkernel* pKernel, CUlibrary, const char*) { return hand_out(pKernel); }
CUresult cuLibraryLoadData(CUlibrary* library, const void*, CUjit_option*, void**, unsigned, CUlibraryOption*,
                           void**, unsigned) {
  return hand_out(library);
}
CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult, const char** pStr) {
  *pStr = "there is no GPU";
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-named-parameter,readability-identifier-naming)
