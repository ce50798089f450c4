// Decides whether a training step is applied. The decision is made on the device, so the host never waits.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/kernel/host_device.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {

/// (losses, squares, skips, norm[, scale]) -> (factor, skips, norm).
///
/// The squares add up to the squared norm of gradients that are `scale` times too large. The factor undoes
/// that scale and clips the norm. Unless the norm and all losses are finite, it is NaN, which skips the
/// updates. `skips` holds two int64 counts of skipped steps: the total, and those since the last good step.
/// `norm` gets the norm without the scale, and is an input so that a failed step leaves it as it was. It, the
/// squares and the factor are all float32 or all float64.
struct StepGate final : Op {
  enum Input : std::uint8_t { kLosses, kSquares, kSkips, kNorm, kScale };

  /// A norm of 0 disables clipping. `fixed_scale` is used if there is no scale operand.
  StepGate(double norm, double fixed_scale) : clip_norm(norm), scale(fixed_scale) {}
  [[nodiscard]] std::string_view name() const override { return "step_gate"; }
  void describe(Attributes& attributes) const override;
  [[nodiscard]] Traits traits() const override { return {.differentiable_inputs = 0}; }
  [[nodiscard]] std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  [[nodiscard]] Slots in_place(std::size_t output) const override {
    return output == 0 ? 0 : slot(output == 1 ? kSkips : kNorm);
  }

  double clip_norm;
  double scale;
};

template <typename T>
struct DecideStep {
  T clip_norm;
  T fixed_scale;
  const float* losses;
  std::int64_t loss_count;
  const T* squares;
  std::int64_t square_count;
  const std::int64_t* skips;
  /// This pointer is null if the loss scale is fixed.
  const float* dynamic_scale;
  T* factor;
  std::int64_t* new_skips;
  T* new_norm;

  SLUICE_HOST_DEVICE void operator()(std::int64_t /*item*/) const {
    double total = 0;
    for (std::int64_t i = 0; i < square_count; ++i) total += squares[i];
    bool is_good = std::isfinite(total);
    for (std::int64_t i = 0; i < loss_count; ++i) is_good = is_good && std::isfinite(losses[i]);
    const double scale = dynamic_scale != nullptr ? *dynamic_scale : fixed_scale;
    const double norm = ::sqrt(total) / scale;
    const bool clips = clip_norm != 0 && norm > clip_norm;
    *factor = static_cast<T>(is_good ? (clips ? clip_norm / norm : 1) / scale : NAN);
    *new_norm = static_cast<T>(norm);
    new_skips[0] = skips[0] + (is_good ? 0 : 1);
    new_skips[1] = is_good ? 0 : skips[1] + 1;
  }
};

template <typename On>
class StepGateKernel final : public Kernel {
 public:
  StepGateKernel(const StepGate& op, const KernelRequest& request)
      : clip_norm_(op.clip_norm),
        scale_(op.scale),
        losses_(request.inputs[StepGate::kLosses].shape.size()),
        squares_(request.inputs[StepGate::kSquares].shape.size()),
        dtype_(request.inputs[StepGate::kSquares].dtype) {}

  void run(const KernelCall& call) const override {
    dtype_ == DType::float64 ? decide<double>(call) : decide<float>(call);
  }

 private:
  template <typename T>
  void decide(const KernelCall& call) const {
    On::each(call, 1,
             DecideStep<T>{.clip_norm = static_cast<T>(clip_norm_),
                           .fixed_scale = static_cast<T>(scale_),
                           .losses = call.input(StepGate::kLosses),
                           .loss_count = losses_,
                           .squares = call.input<T>(StepGate::kSquares),
                           .square_count = squares_,
                           .skips = call.input<std::int64_t>(StepGate::kSkips),
                           .dynamic_scale =
                               call.inputs.size() > StepGate::kScale ? call.input(StepGate::kScale) : nullptr,
                           .factor = call.output<T>(0),
                           .new_skips = call.output<std::int64_t>(1),
                           .new_norm = call.output<T>(2)});
  }

  double clip_norm_;
  double scale_;
  std::int64_t losses_;
  std::int64_t squares_;
  DType dtype_;
};

}  // namespace sluice::detail
