#include <cmath>
#include "ops/cpu/on_cpu.h"
#include "ops/cpu/runs.h"
#include "ops/kernel/kernel.h"
#include "ops/loss/ctc_kernel.h"
#include "ops/loss/labels.h"
#include "ops/loss/loss.h"
#include "ops/normalization/row_loops_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class LabelledKernel : public Kernel {
 protected:
  explicit LabelledKernel(const KernelRequest& request)
      : rows_(request.inputs[0].shape[0]),
        classes_(request.inputs[0].shape[1]),
        integers_(request.inputs[1].dtype == DType::int64) {}

  [[nodiscard]] double label_of(const KernelCall& call, int64_t row) const {
    return label_at(call.inputs[1], integers_, row);
  }

  int64_t rows_;
  int64_t classes_;
  bool integers_;
};

class CrossEntropyKernel final : public LabelledKernel {
 public:
  CrossEntropyKernel(const CrossEntropy& /*op*/, const KernelRequest& request) : LabelledKernel(request) {
    needs_.checks_values = true;
  }

  void run(const KernelCall& call) const override {
    for (int64_t row = 0; row < rows_; ++row) {
      if (class_of(label_of(call, row), classes_) >= 0) continue;
      *call.fault = {.raised = 1, .value = label_of(call, row)};
      return;
    }
    constexpr int64_t kCostOfExp = 2;
    parallel_for(rows_, grain_for(kCostOfExp * classes_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        call.output(0)[row] =
            row_loss(call.input(0) + (row * classes_), class_of(label_of(call, row), classes_),
                     call.output(1) + (row * classes_));
      }
    });
  }

  [[nodiscard]] std::string explain(const Fault& fault) const override {
    return bad_label_message(fault.value, classes_);
  }

 private:
  float row_loss(const float* logits, int64_t target, float* slope) const {
    const auto [peak, total] = loops_.softmax(logits, classes_, slope);
    slope[target] -= 1;
    return static_cast<float>(std::log(total) - (logits[target] - peak));
  }

  const RowLoops& loops_ = row_loops(DType::float32);
};

class InTopKKernel final : public LabelledKernel {
 public:
  InTopKKernel(const InTopK& op, const KernelRequest& request) : LabelledKernel(request), k_(op.k) {}

  void run(const KernelCall& call) const override {
    parallel_for(rows_, grain_for(classes_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        call.output(0)[row] =
            row_in_top_k(call.input(0) + (row * classes_), classes_, label_of(call, row), k_);
      }
    });
  }

 private:
  int k_;
};

const bool loss_registered = register_kernel<CrossEntropy, CrossEntropyKernel>(Device::Kind::cpu) &&
                             register_kernel<CtcLoss, CtcKernel<OnCpu>>(Device::Kind::cpu) &&
                             register_kernel<InTopK, InTopKKernel>(Device::Kind::cpu);

}  // namespace
}  // namespace sluice::detail
