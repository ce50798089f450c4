// Registers reduction kernels, whose warp shuffles and cooperative launches must pass a trial before use.
#pragma once

#include <functional>
#include <memory>

#include "ops/cuda/tiling.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

class FoldKernel : public Kernel {
 public:
  [[nodiscard]] const Tiling& tiling() const { return tiling_; }

 protected:
  Tiling tiling_{};
};

struct FoldOptions {
  FoldMethod best = FoldMethod::shuffles;
  Floats floats = Floats::float32;
  /// Marks the inputs that hold class labels, as in `KernelChoice`.
  Slots labels = 0;
};

std::unique_ptr<Kernel> choose_fold(const Op& op, const KernelRequest& request, const FoldOptions& options,
                                    const std::function<std::unique_ptr<FoldKernel>(FoldMethod)>& make);

/// Registers `KernelType(const OpType&, const KernelRequest&, FoldMethod)`.
template <typename OpType, typename KernelType>
bool register_fold(const FoldOptions& options = {}) noexcept {
  const auto choose = [options](const Op& op, const KernelRequest& request) -> std::unique_ptr<Kernel> {
    const auto make = [&](const KernelRequest& call, FoldMethod method) {
      return std::make_unique<KernelType>(static_cast<const OpType&>(op), call, method);
    };
    // A trial makes dense operands, so a strided view takes the method that passed with those.
    KernelRequest dense = request;
    dense.views = {};
    auto chosen = choose_fold(op, dense, options, [&](FoldMethod method) { return make(dense, method); });
    if (request.views.empty()) return chosen;
    return make(request, static_cast<const FoldKernel&>(*chosen).tiling().method);
  };
  return register_kernel({typeid(OpType), Device::Kind::gpu, choose, {.floats = options.floats}});
}

}  // namespace sluice::detail::cuda
