#include "tests/support/simulated_kernels.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "ops/comm/communicate.h"
#include "ops/core/primitives.h"
#include "ops/kernel/kernel.h"
#include "ops/loss/loss.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/simulated_link.h"

namespace sluice::testing {
namespace {

using detail::Kernel;
using detail::KernelCall;
using detail::KernelRequest;
using detail::StreamRole;

class QueuedKernel final : public Kernel {
 public:
  QueuedKernel(std::unique_ptr<Kernel> on_cpu, const KernelRequest& request, bool is_loss)
      : inner_(std::move(on_cpu)),
        outputs_(request.outputs.begin(), request.outputs.end()),
        is_loss_(is_loss) {
    needs_ = inner_->needs();
  }

  void run(const KernelCall& call) const override {
    if (call.stream == nullptr)
      return inner_->run(call);  // as a part of another kernel, which is on the stream
    enqueue(*call.stream, [this, inputs = std::vector(call.inputs.begin(), call.inputs.end()),
                           outputs = std::vector(call.outputs.begin(), call.outputs.end()),
                           workspace = call.workspace, fault = call.fault] {
      inner_->run({.inputs = inputs, .outputs = outputs, .workspace = workspace, .fault = fault});
      if (is_loss_ && fault->raised != 0) {  // the work behind it goes on, and has to be told
        std::fill_n(static_cast<float*>(outputs[0]), outputs_[0].shape.size(),
                    std::numeric_limits<float>::quiet_NaN());
        std::memset(outputs[1], 0, outputs_[1].bytes());
      }
    });
  }

  [[nodiscard]] std::string explain(const detail::Fault& fault) const override {
    return inner_->explain(fault);
  }

 private:
  std::unique_ptr<Kernel> inner_;
  std::vector<detail::TensorType> outputs_;
  bool is_loss_;
};

class TransferKernel final : public Kernel {
 public:
  TransferKernel(const detail::Transfer& op, const KernelRequest& request)
      : bytes_(request.inputs[0].bytes()) {
    needs_.stream = op.device.is_gpu() ? StreamRole::copy_in : StreamRole::copy_out;
  }

  void run(const KernelCall& call) const override {
    enqueue(*call.stream,
            [to = call.outputs[0], from = call.inputs[0], bytes = bytes_] { std::memcpy(to, from, bytes); });
  }

 private:
  std::size_t bytes_;
};

}  // namespace

void simulate_gpu_kernels() {
  simulated_gpu().set_delays(1, std::chrono::microseconds(20));
  for (const detail::KernelEntry& entry : detail::registered_kernels()) {
    if (entry.device != Device::Kind::cpu) continue;
    if (entry.op == typeid(detail::Transfer) || entry.op == typeid(detail::Communicate)) continue;
    detail::register_kernel({entry.op, Device::Kind::gpu,
                             [make = entry.make](const detail::Op& op, const KernelRequest& request) {
                               return std::make_unique<QueuedKernel>(
                                   make(op, request), request, typeid(op) == typeid(detail::CrossEntropy));
                             },
                             entry.options});
  }
  detail::register_kernel<detail::Transfer, TransferKernel>(Device::Kind::gpu,
                                                            {.floats = detail::Floats::all});
  simulate_gpu_links();
}

}  // namespace sluice::testing
