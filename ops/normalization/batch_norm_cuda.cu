#include "ops/normalization/batch_norm_cuda.h"

#include "ops/cuda/launch.cuh"

namespace sluice::detail::cuda {

#define SLUICE_NORMALIZATION(Lanes, T)                              \
  template struct Launcher<Fold<NormalizeBatch<Lanes, T>>>;         \
  template struct Launcher<Fold<NormalizeBatchBackward<Lanes, T>>>; \
  template struct Launcher<ForEach<NormalizeRemat<Lanes, T>>>;      \
  template struct Launcher<ForEach<ScaleChannels<Lanes, T>>>

SLUICE_NORMALIZATION(1, float);
SLUICE_NORMALIZATION(kWide, float);
SLUICE_NORMALIZATION(1, Float16);
SLUICE_NORMALIZATION(kLanesOf<Float16>, Float16);
SLUICE_NORMALIZATION(1, BFloat16);
SLUICE_NORMALIZATION(kLanesOf<BFloat16>, BFloat16);

}  // namespace sluice::detail::cuda
