#pragma once

#include <sluice/numerics.h>

#include <array>
#include <cstdint>

#include "ops/convolution/convolution.h"
#include "ops/cuda/cudnn.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail::cuda {

/// These are the cuDNN tensor ids of the operator's two inputs and of its result.
inline constexpr std::array<std::int64_t, 3> kConvolutionIds{1, 2, 3};

struct ConvolutionNeeds {
  /// All three arrays have this dtype. Accumulation is in float32.
  DType dtype = DType::float32;
  /// If set, the plan adds to the existing contents of the result.
  bool accumulate = false;
  Numerics numerics{};
  /// The limit has the same meaning as in `KernelRequest`.
  std::size_t workspace_limit = SIZE_MAX;
  std::vector<std::int64_t> refused_engines{};
  /// `seconds` times a plan on the GPU named `gpu`; see `PlanChoice`. A deterministic plan is never timed.
  std::function<double(const Plan&)> seconds{};
  std::string gpu{};
};

/// Plans a pass with all three arrays channels-last, including the weight, as tensor cores require.
Plan plan_convolution(const Convolution& op, const ConvolutionNeeds& needs, const PlanTarget& target);

/// Plans a pass for the request's GPU, and may autotune the candidates there on scratch memory. It skips the
/// `refused` engines. Any thread may call this function.
Plan plan_on_device(const Convolution& op, const KernelRequest& request,
                    const std::vector<std::int64_t>& refused);

}  // namespace sluice::detail::cuda
