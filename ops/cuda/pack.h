// Neighbouring floats that a thread loads or stores with one instruction.
#pragma once

#include <cstdint>

#include "ops/cuda/grid.h"

namespace sluice::detail::cuda {

template <int Lanes>
struct alignas(Lanes * sizeof(float)) Pack : Fixed<float, Lanes> {};

/// The address must be aligned to the pack's size.
template <int Lanes>
SLUICE_HOST_DEVICE Pack<Lanes> load(const float* address) {
  return *reinterpret_cast<const Pack<Lanes>*>(address);
}

template <int Lanes>
SLUICE_HOST_DEVICE void store(float* address, const Pack<Lanes>& pack) {
  *reinterpret_cast<Pack<Lanes>*>(address) = pack;
}

/// The widest pack: 16 bytes.
inline constexpr int kWide = 4;

/// Arrays of `size` floats, cut into wide packs of which the last may be short.
struct Packs {
  std::int64_t size;

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t count() const { return divide_up(size, kWide); }

  /// Lanes past the end are 0.
  SLUICE_HOST_DEVICE Pack<kWide> read(const float* array, std::int64_t index) const {
    const std::int64_t first = index * kWide;
    if (first + kWide <= size) return load<kWide>(array + first);
    Pack<kWide> pack{};
    for (int lane = 0; lane < kWide; ++lane) {
      if (first + lane < size) pack[lane] = array[first + lane];
    }
    return pack;
  }

  SLUICE_HOST_DEVICE void write(float* array, std::int64_t index, const Pack<kWide>& pack) const {
    const std::int64_t first = index * kWide;
    if (first + kWide <= size) {
      store(array + first, pack);
      return;
    }
    for (int lane = 0; lane < kWide; ++lane) {
      if (first + lane < size) array[first + lane] = pack[lane];
    }
  }
};

}  // namespace sluice::detail::cuda
