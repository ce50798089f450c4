#include "tests/support/simulated_kernels.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "ops/attention/blocked.h"
#include "ops/comm/communicate.h"
#include "ops/core/primitives.h"
#include "ops/kernel/kernel.h"
#include "ops/loss/loss.h"
#include "ops/normalization/rows.h"
#include "ops/reduction/reduction.h"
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

/// Only a GPU has this operator.
class PlainSumOfRows final : public Kernel {
 public:
  PlainSumOfRows(const detail::SumOfRows& /*op*/, const KernelRequest& request)
      : rows_(request.inputs[0].shape[0]), columns_(request.outputs[0].shape.size()) {}

  void run(const KernelCall& call) const override {
    for (std::int64_t column = 0; column < columns_; ++column) {
      double total = 0;
      for (std::int64_t row = 0, at = column; row < rows_; ++row, at += columns_) {
        const float* moments = call.inputs.size() > 1 ? call.input(2) + (2 * row) : nullptr;
        total += call.input(0)[at] * (moments != nullptr ? (call.input(1)[at] - moments[0]) * moments[1] : 1);
      }
      call.output(0)[column] = static_cast<float>(total);
    }
  }

 private:
  std::int64_t rows_;
  std::int64_t columns_;
};

/// Does what a GPU's kernel does, where the CPU's has other results.
class Adapted final : public Kernel {
 public:
  /// The CPU's kernel writes into the workspace. Each result is its counterpart there, with the heads of each
  /// group summed.
  Adapted(const detail::KernelFactory& make, const detail::Op& op, KernelRequest request)
      : wanted_(request.outputs.begin(), request.outputs.end()) {
    std::vector inputs(request.inputs.begin(), request.inputs.end());
    for (detail::TensorType& input : inputs) input.device = cpu();
    request.outputs = made_ = op.infer(inputs);
    inner_ = make(op, request);
    needs_ = inner_->needs();
    for (const detail::TensorType& type : made_) pieces_.emplace_back(needs_.workspace, type.bytes());
  }

  void run(const KernelCall& call) const override {
    std::vector<void*> outputs;
    for (const detail::Scratch& piece : pieces_) outputs.push_back(piece.in(call.workspace));
    inner_->run({.inputs = call.inputs, .outputs = outputs, .workspace = call.workspace});
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      const std::int64_t width = wanted_[i].shape[-1];
      const std::int64_t group = made_[i].shape.size() / wanted_[i].shape.size();
      const float* from = pieces_[i].in(call.workspace);
      for (std::int64_t at = 0; at < wanted_[i].shape.size(); ++at) {
        const float* first = from + (at / width * group * width) + (at % width);
        call.output(i)[at] = *first;
        for (std::int64_t member = 1; member < group; ++member) call.output(i)[at] += first[member * width];
      }
    }
  }

 private:
  std::vector<detail::TensorType> wanted_;
  std::vector<detail::TensorType> made_;
  std::vector<detail::Scratch> pieces_;
  std::unique_ptr<Kernel> inner_;
};

}  // namespace

void simulate_gpu_kernels() {
  simulated_gpu().set_delays(1, std::chrono::microseconds(20));
  std::vector<detail::KernelEntry> entries = detail::registered_kernels();
  entries.push_back({typeid(detail::SumOfRows), Device::Kind::cpu,
                     detail::construct_kernel<detail::SumOfRows, PlainSumOfRows>});
  for (detail::KernelEntry& entry : entries) {
    const bool differs =
        entry.op == typeid(detail::NormalizeBackward) || entry.op == typeid(detail::BlockedAttentionBackward);
    if (differs || entry.op == typeid(detail::Normalize)) entry.options.floats = detail::Floats::float32;
    if (differs) {
      entry.make = [make = entry.make](const detail::Op& op, const KernelRequest& request) {
        return std::make_unique<Adapted>(make, op, request);
      };
    }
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
