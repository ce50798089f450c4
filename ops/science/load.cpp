// This is the library's side of the module.
#include <sched.h>
#include <sluice/error.h>

#include "engine/support/module.h"
#include "ops/science/module.h"

namespace sluice::detail {
namespace {

/// Confines this thread to the core that it is on, while in scope. As OpenBLAS loads, it starts a thread for
/// each further core that the loading thread may use, and those would spin beside the engine's workers. Its
/// environment variable would do too, but cannot be set safely in a process that has threads.
class OnOneCore {
 public:
  OnOneCore() {
    const int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof before_, &before_) != 0) return;
    cpu_set_t one{};
    CPU_SET(core, &one);
    is_confined_ = sched_setaffinity(0, sizeof one, &one) == 0;
  }
  ~OnOneCore() {
    if (is_confined_) sched_setaffinity(0, sizeof before_, &before_);
  }
  OnOneCore(const OnOneCore&) = delete;
  OnOneCore& operator=(const OnOneCore&) = delete;

 private:
  cpu_set_t before_{};
  bool is_confined_ = false;
};

const bool fourier_registered =
    register_kernel({typeid(Fourier), Device::Kind::cpu, [](const Op& op, const KernelRequest& request) {
                       return science_module().plan_fourier(static_cast<const Fourier&>(op), request);
                     }});

}  // namespace

const ScienceModule& science_module() {
  static const ScienceModule* const loaded = [] {
    const OnOneCore confined;
    void* entry = load_module("libsluice_science.so", "sluice_science_module", Symbols::hidden);
    if (entry == nullptr) {
      throw Error(
          "on the CPU this needs libsluice_science.so, which is not beside the library; building it takes "
          "OpenBLAS and Eigen");
    }
    return reinterpret_cast<const ScienceModule* (*)()>(entry)();
  }();
  return *loaded;
}

}  // namespace sluice::detail
