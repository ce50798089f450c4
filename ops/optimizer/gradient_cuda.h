#pragma once

#include <cstdint>

#include "ops/cuda/pack.h"

namespace sluice::detail::cuda {

/// Reads the gradient of a row-major weight as cuDNN or cuBLASLt wrote it: in any floating-point type, and
/// perhaps channels-last.
struct Gradient {
  const void* data;
  DType dtype;
  /// This is the number of pixels in a filter window if the gradient is channels-last, and otherwise 1.
  std::uint16_t pixels;
  std::uint32_t channels;

  [[nodiscard]] SLUICE_HOST_DEVICE Pack<kWide> read(const Packs& packs, std::int64_t index) const {
    const Elements values{data, dtype};
    if (pixels == 1) return packs.read(values, index);
    Pack<kWide> pack{};
    SLUICE_UNROLL
    for (int lane = 0; lane < kWide; ++lane) {
      if ((index * kWide) + lane >= packs.size) continue;
      const auto element = static_cast<std::uint32_t>((index * kWide) + lane);
      const std::uint32_t plane = element / pixels;
      const std::uint32_t place =
          (((plane / channels * pixels) + (element % pixels)) * channels) + (plane % channels);
      pack[lane] = values.visit([&](const auto* from) { return widen(from[place]); });
    }
    return pack;
  }
};

}  // namespace sluice::detail::cuda
