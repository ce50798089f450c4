#pragma once

#include <array>
#include <cstdint>

#include "ops/convolution/convolution.h"
#include "ops/cuda/cudnn.h"

namespace sluice::detail::cuda {

/// The ids that a plan gives to the operator's two inputs and to its result.
inline constexpr std::array<std::int64_t, 3> kConvolutionIds{1, 2, 3};

/// Plans a pass with all three arrays channels-last, the weight too, as tensor cores want them.
/// If `accumulate`, the plan adds to what the result holds.
Plan plan_convolution(const Convolution& op, bool accumulate, const PlanTarget& target);

}  // namespace sluice::detail::cuda
