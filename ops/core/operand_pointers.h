#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace sluice::detail {

/// Room for the pointers of one `KernelCall`. It allocates only for unusually many.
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

}  // namespace sluice::detail
