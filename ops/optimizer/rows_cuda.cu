#include "ops/optimizer/rows_cuda.h"

#include "ops/cuda/launch.cuh"
#include "ops/optimizer/row_kernels.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<ListDistinctRows>>;
template struct Launcher<ForEach<ByColumn<SumRepeatedRows<float>>>>;
template struct Launcher<ForEach<ByColumn<SumRepeatedRows<double>>>>;
template struct Launcher<ForEach<ByColumn<StepSgdRows<float>>>>;
template struct Launcher<ForEach<ByColumn<StepSgdRows<double>>>>;
template struct Launcher<ForEach<AdvanceClockInPlace<float>>>;
template struct Launcher<ForEach<AdvanceClockInPlace<double>>>;
template struct Launcher<ForEach<ByColumn<StepAdamRows<float>>>>;
template struct Launcher<ForEach<ByColumn<StepAdamRows<double>>>>;
template struct Launcher<ForEach<ByColumn<StepRmsPropRows<float>>>>;
template struct Launcher<ForEach<ByColumn<StepRmsPropRows<double>>>>;

}  // namespace sluice::detail::cuda
