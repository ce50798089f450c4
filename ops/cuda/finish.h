#pragma once

#include <optional>

#include "ops/core/kernel.h"

namespace sluice::detail::cuda {

/// Adds a bias to a library's result and rectifies it, in place and in one launch. The libraries can
/// do that themselves, but do not promise that their ReLU keeps a NaN, and the loss must see one.
class Finish {
 public:
  Finish(const TensorType& result, const std::optional<Shape>& bias, bool relu);
  void run(const KernelCall& call, const void* bias) const;

 private:
  /// Null if there is nothing to do.
  std::shared_ptr<const Kernel> kernel_;
  bool has_bias_;
};

}  // namespace sluice::detail::cuda
