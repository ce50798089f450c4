#pragma once

#include <sluice/custom.h>

#include <cstdint>
#include <memory>
#include <utility>

#include <atomic>
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// Represents one call of a user's operator, whose output types have already been inferred.
struct Custom final : Op {
  Custom(std::shared_ptr<const custom::Definition> defined, std::uint64_t number, custom::ArrayTypes results)
      : definition(std::move(defined)), identity(number), outputs(std::move(results)) {}

  [[nodiscard]] std::string_view name() const override { return definition->name; }
  void describe(Attributes& attributes) const override {
    attributes.add("custom", static_cast<double>(identity));
  }
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override {
    return definition->in_place && output == 0 ? slots(0) : 0;
  }
  [[nodiscard]] Saved saves(Slots wanted) const override;
  [[nodiscard]] std::vector<Array> gradient(const Backward& backward) const override;

  [[nodiscard]] std::size_t first_auxiliary() const { return outputs.size() - definition->auxiliary_outputs; }

  std::shared_ptr<const custom::Definition> definition;
  /// Distinguishes two definitions that have the same name.
  std::uint64_t identity;
  custom::ArrayTypes outputs;
};

/// Runs the user's CPU kernel. The GPU kernel derives from this class.
class CustomKernel : public Kernel {
 public:
  CustomKernel(const Custom& op, const KernelRequest& request);
  void run(const KernelCall& call) const override;
  [[nodiscard]] bool is_quick() const override { return is_quick_.load(std::memory_order_relaxed); }

 protected:
  void run_on_gpu(const KernelCall& call, void* stream) const {
    definition_->cuda(public_call(call, stream));
  }

 private:
  [[nodiscard]] custom::KernelCall public_call(const KernelCall& call, void* stream) const;

  std::shared_ptr<const custom::Definition> definition_;
  custom::ArrayTypes inputs_;
  custom::ArrayTypes outputs_;
  /// This describes the latest run.
  mutable std::atomic<bool> is_quick_{false};
};

}  // namespace sluice::detail
