#include "ops/cuda/launch.cuh"
#include "ops/cuda/on_gpu.h"
#include "ops/recurrent/cells.h"

namespace sluice::detail::cuda {

template struct Launcher<ForEach<SumInto<float>>>;
template struct Launcher<ForEach<Cells<StepForward<float, Cell::lstm>>>>;
template struct Launcher<ForEach<Cells<StepForward<float, Cell::gru>>>>;
template struct Launcher<ForEach<Cells<StepBackward<float, Cell::lstm>>>>;
template struct Launcher<ForEach<Cells<StepBackward<float, Cell::gru>>>>;
template struct Launcher<ForEach<SumInto<double>>>;
template struct Launcher<ForEach<Cells<StepForward<double, Cell::lstm>>>>;
template struct Launcher<ForEach<Cells<StepForward<double, Cell::gru>>>>;
template struct Launcher<ForEach<Cells<StepBackward<double, Cell::lstm>>>>;
template struct Launcher<ForEach<Cells<StepBackward<double, Cell::gru>>>>;

}  // namespace sluice::detail::cuda
