// cuSOLVER, cuBLAS and cuFFT take hundreds of megabytes, and few programs need them. So the CUDA module does
// not link them, but loads each at its first use.
#pragma once

#include <dlfcn.h>
#include <sluice/error.h>

#include <string>

namespace sluice::detail::cuda {

/// A library is never unloaded.
class LazyLibrary {
 public:
  /// Loads `lib<name>.so.<version>` from where the module's own dependencies are found.
  LazyLibrary(const std::string& name, int version)
      : file_("lib" + name + ".so." + std::to_string(version)), handle_(dlopen(file_.c_str(), RTLD_LAZY)) {
    if (handle_ != nullptr) return;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps one for each thread
    throw Error("on a GPU this needs NVIDIA's " + file_ + ", which does not load: " + dlerror());
  }

  template <typename Function>
  Function* find(const char* name) const {
    void* function = dlsym(handle_, name);
    if (function == nullptr) throw Error(file_ + " lacks " + name);
    return reinterpret_cast<Function*>(function);
  }

 private:
  std::string file_;
  void* handle_;
};

}  // namespace sluice::detail::cuda

/// Returns a library's function with the type that its header declares. Each use looks it up once.
#define SLUICE_IMPORT(library, function)                                               \
  ([] {                                                                                \
    static auto* const found = (library).template find<decltype(function)>(#function); \
    return found;                                                                      \
  }())
