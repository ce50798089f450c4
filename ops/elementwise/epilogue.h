// An epilogue is the element-wise work that a matmul, a convolution or a norm does to its result before
// storing it. The pass in graph/passes/fuse_epilogues.cpp moves that work into it.
#pragma once

#include <optional>

#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Holds an epilogue's addresses for one run of Sluice's own CPU loops. Either pointer may be null.
struct BoundEpilogue {
  const float* addend;
  const float* bias;
  bool relu;
};

/// Computes relu(result + bias + addend), of which each part is optional. The operands are given by their
/// positions among the operator's inputs.
struct Epilogue {
  /// The bias has one value for each index of the result's axis 1.
  std::optional<std::size_t> bias{};
  /// The addend has the result's shape and layout, and the result may overwrite it.
  std::optional<std::size_t> addend{};
  bool relu = false;

  void describe(Attributes& attributes) const;
  [[nodiscard]] Slots in_place() const { return addend ? slot(*addend) : 0; }
  /// These return null if there is no such operand.
  [[nodiscard]] const void* bias_in(const KernelCall& call) const {
    return bias ? call.inputs[*bias] : nullptr;
  }
  [[nodiscard]] const void* addend_in(const KernelCall& call) const {
    return addend ? call.inputs[*addend] : nullptr;
  }
  /// Binds the epilogue to the part of a float32 result that starts at `element`, which is in `channel`.
  [[nodiscard]] BoundEpilogue bind(const KernelCall& call, std::int64_t element, std::int64_t channel) const {
    return {.addend = addend ? call.input(*addend) + element : nullptr,
            .bias = bias ? call.input(*bias) + channel : nullptr,
            .relu = relu};
  }
};

struct OpWithEpilogue : Op {
  explicit OpWithEpilogue(const Epilogue& fused = {}) : epilogue(fused) {}
  void describe(Attributes& attributes) const override { epilogue.describe(attributes); }
  /// Returns a copy with another epilogue, or null unless all of the operator's kernels implement that one.
  [[nodiscard]] virtual OpPtr with_epilogue(const Epilogue& wanted) const = 0;

  Epilogue epilogue;

 protected:
  template <typename Derived>
  [[nodiscard]] static OpPtr copy_with(Derived op, const Epilogue& wanted) {
    op.epilogue = wanted;
    return std::make_shared<Derived>(std::move(op));
  }
};

/// Runs the parts of an epilogue that a vendor library leaves undone, on either device. That always includes
/// the ReLU, because oneDNN's versions turn NaN into 0 or −∞ into NaN, and cuDNN and cuBLASLt do not promise
/// to propagate NaN.
class LibraryEpilogue {
 public:
  /// `result` has the layout that the kernel gives it.
  LibraryEpilogue(const Epilogue& epilogue, const TensorType& result, bool library_adds_bias);

  /// Copies the addend into the result, for a library that can only accumulate there.
  void load_addend(const KernelCall& call) const;
  /// Adds the bias if the library has not, and applies the ReLU, in place and in one pass.
  void finish(const KernelCall& call) const;

 private:
  Epilogue left_;
  /// Each kernel is null if it has nothing to do.
  std::shared_ptr<const Kernel> copy_;
  std::shared_ptr<const Kernel> rest_;
};

}  // namespace sluice::detail
