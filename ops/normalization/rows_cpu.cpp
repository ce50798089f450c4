#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/normalization/row_loops_cpu.h"
#include "ops/normalization/rows.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class RowKernel final : public Kernel {
 public:
  RowKernel(Rowwise op, const KernelRequest& request)
      : op_(std::move(op)),
        length_(request.inputs[0].shape[-1]),
        rows_(request.inputs[0].shape.size() / length_) {}

  void run(const KernelCall& call) const override {
    parallel_for(rows_, grain_for(2 * length_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) run_row(call, row);
    });
  }

 private:
  void run_row(const KernelCall& call, int64_t row) const {
    const RowLoops& loops = row_loops();
    const auto input = [&](std::size_t index) { return call.input(index) + (row * length_); };
    float* out = call.output(0) + (row * length_);
    switch (op_.function) {
      case RowFunction::softmax:
        loops.softmax(input(0), length_, out);
        return;
      case RowFunction::log_softmax:
        return loops.log_softmax(input(0), length_, out);
      case RowFunction::standardize:
        call.output(1)[row] = loops.standardize(input(0), length_, op_.epsilon, out);
        return;
      case RowFunction::softmax_backward:
        return loops.softmax_backward(input(0), input(1), length_, out);
      case RowFunction::standardize_backward:
        return loops.standardize_backward(input(0), input(1), call.input(2)[row], length_, out);
    }
  }

  Rowwise op_;
  int64_t length_;
  int64_t rows_;
};

class LayerNormKernel final : public Kernel {
 public:
  LayerNormKernel(const LayerNorm& op, const KernelRequest& request)
      : epsilon_(op.epsilon),
        length_(request.inputs[1].shape.size()),
        rows_(request.inputs[0].shape.size() / length_) {}

  void run(const KernelCall& call) const override {
    parallel_for(rows_, grain_for(2 * length_), [&](int64_t begin, int64_t end) {
      const float* gamma = call.input(1);
      const float* beta = call.input(2);
      for (int64_t row = begin; row < end; ++row) {
        float* y = call.output(0) + (row * length_);
        row_loops().standardize(call.input(0) + (row * length_), length_, epsilon_, y);
#pragma omp simd
        for (int64_t i = 0; i < length_; ++i) y[i] = (y[i] * gamma[i]) + beta[i];
      }
    });
  }

 private:
  double epsilon_;
  int64_t length_;
  int64_t rows_;
};

/// A negative epsilon is left to the decomposition, which reports the error.
bool takes_layer_norm(const Op& op, const KernelRequest& request) {
  return static_cast<const LayerNorm&>(op).epsilon >= 0 &&
         std::ranges::count(request.inputs, DType::float32, &TensorType::dtype) == 3;
}

const bool registered =
    register_kernel<LayerNorm, LayerNormKernel>(Device::Kind::cpu, {.accepts = takes_layer_norm}) &&
    register_kernel<Rowwise, RowKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
