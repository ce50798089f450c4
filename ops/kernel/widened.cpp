#include <algorithm>

#include "ops/core/primitives.h"
#include "ops/kernel/kernel.h"
#include "ops/kernel/launch.h"

namespace sluice::detail {
namespace {

bool is_16_bit(const TensorType& type) { return size_of(type.dtype) == 2; }

std::vector<TensorType> widened(std::span<const TensorType> types) {
  std::vector<TensorType> wide;
  for (const TensorType& type : types) wide.push_back(is_16_bit(type) ? type.with(DType::float32) : type);
  return wide;
}

class WidenedKernel final : public Kernel {
 public:
  WidenedKernel(const KernelFactory& make, const Op& op, const KernelRequest& request)
      : inner_(
            make(op, {widened(request.inputs), widened(request.outputs), request.device, request.numerics})) {
    needs_ = inner_->needs();
    needs_.groups = false;
    needs_.strided_inputs = 0;
    for (const TensorType& type : request.inputs) add_operand(type, type.dtype, DType::float32);
    for (const TensorType& type : request.outputs) add_operand(type, DType::float32, type.dtype);
  }

  void run(const KernelCall& call) const override {
    OperandPointers pointers(copies_.size());
    const std::span<void*> all = pointers.all();
    const std::size_t inputs = call.inputs.size();
    const auto cast = [&](std::size_t index, const void* from, void* to) {
      if (copies_[index].cast == nullptr) return;
      copies_[index].cast->run({.inputs = {&from, 1}, .outputs = {&to, 1}, .stream = call.stream});
    };
    for (std::size_t i = 0; i < all.size(); ++i) {
      void* given = i < inputs ? const_cast<void*>(call.inputs[i]) : call.outputs[i - inputs];
      all[i] = copies_[i].cast == nullptr ? given : copies_[i].values.in(call.workspace);
    }
    for (std::size_t i = 0; i < inputs; ++i) cast(i, call.inputs[i], all[i]);
    inner_->run({all.first(inputs), all.subspan(inputs), call.workspace, call.stream, call.fault});
    for (std::size_t i = inputs; i < all.size(); ++i) cast(i, all[i], call.outputs[i - inputs]);
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override { return inner_->explain(fault); }

 private:
  struct WideCopy {
    /// The cast is null if the operand is used unchanged.
    std::shared_ptr<const Kernel> cast;
    Scratch values;
  };

  void add_operand(const TensorType& type, DType from, DType to) {
    WideCopy& copy = copies_.emplace_back();
    if (!is_16_bit(type) || type.bytes() == 0) return;
    const TensorType source{.shape = {type.shape.size()}, .dtype = from, .device = type.device};
    const TensorType result = source.with(to);
    copy.cast =
        prepare_kernel(Cast(to), {.inputs = {&source, 1}, .outputs = {&result, 1}, .device = type.device});
    copy.values = Scratch::floats(needs_.workspace, type.shape.size());
  }

  std::unique_ptr<Kernel> inner_;
  /// Lists the inputs' copies, then the outputs' copies.
  std::vector<WideCopy> copies_;
};

}  // namespace

bool has_16_bit_operand(const KernelRequest& request) {
  return std::ranges::any_of(request.inputs, is_16_bit) || std::ranges::any_of(request.outputs, is_16_bit);
}

std::unique_ptr<Kernel> make_widened(const KernelFactory& make, const Op& op, const KernelRequest& request) {
  return std::make_unique<WidenedKernel>(make, op, request);
}

}  // namespace sluice::detail
