#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "memory/storage.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Stores the pointers of one `KernelCall`. It allocates only for unusually many operands.
class OperandPointers {
 public:
  explicit OperandPointers(std::size_t count) : many_(count > kFew ? count : 0), count_(count) {}

  std::span<void*> all() { return {count_ > kFew ? many_.data() : few_.data(), count_}; }

 private:
  static constexpr std::size_t kFew = 16;

  std::array<void*, kFew> few_{};
  std::vector<void*> many_;
  std::size_t count_;
};

/// Owns the `Fault` of one run of a kernel that checks values.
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
