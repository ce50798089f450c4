#pragma once

#include <memory>
#include <optional>

#include "memory/storage.h"
#include "ops/core/kernel.h"

namespace sluice::detail {

/// The `Fault` of one run of a kernel that checks values.
class FaultCheck {
 public:
  /// Returns a zeroed fault that `device` can write.
  Fault* arm(Device device) {
    if (device.is_gpu())
      fault_ = static_cast<Fault*>(pinned_.emplace(pinned_pool(device), sizeof(Fault)).data());
    *fault_ = {};
    return fault_;
  }

  /// Throws the kernel's explanation if the run, which must have finished, raised the fault.
  void verify(const Kernel& kernel) const {
    if (fault_->raised != 0) throw Error(kernel.explain(*fault_));
  }

 private:
  Fault on_host_{};
  std::optional<Block> pinned_;
  Fault* fault_ = &on_host_;
};

}  // namespace sluice::detail
