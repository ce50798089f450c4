// A pack is a run of adjacent elements that a thread moves with one vector access and uses as floats.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "ops/cuda/grid.h"
#include "ops/kernel/elements.h"

namespace sluice::detail::cuda {

/// One instruction loads or stores at most this many bytes.
inline constexpr int kWidestBytes = 16;
/// This many elements of type `T` fill the widest load or store.
template <typename T>
inline constexpr int kLanesOf = kWidestBytes / sizeof(T);
inline constexpr int kWide = kLanesOf<float>;

template <int Lanes, typename T = float>
struct alignas(Lanes * sizeof(T) < kWidestBytes ? Lanes * sizeof(T) : kWidestBytes) Pack : Fixed<T, Lanes> {};

/// Holds a pack in its storage format. 16-bit elements stay two to a register until they are used.
template <int Lanes, typename T>
struct StoredPack {
  static constexpr bool kInPairs = sizeof(T) == 2 && Lanes > 1;
  std::conditional_t<kInPairs, Pack<(Lanes + 1) / 2, std::uint32_t>, Pack<Lanes, T>> words;

  /// The address must be aligned to the pack's size, or to 16 bytes.
  static SLUICE_HOST_DEVICE StoredPack at(const T* address) {
    StoredPack pack;
    copy(address, &pack);
    return pack;
  }
  SLUICE_HOST_DEVICE void store_at(T* address) const { copy(this, address); }

  static SLUICE_HOST_DEVICE StoredPack rounded(const Pack<Lanes>& values) {
    StoredPack pack;
    if constexpr (kInPairs) {
      for (int i = 0; i < Lanes / 2; ++i) pack.words[i] = round_pair(values[2 * i], values[(2 * i) + 1]);
    } else {
      for (int lane = 0; lane < Lanes; ++lane) pack.words[lane] = narrow<T>(values[lane]);
    }
    return pack;
  }

  SLUICE_HOST_DEVICE float operator[](int lane) const {
    if constexpr (kInPairs) {
      const std::uint32_t pair = words[lane / 2];
      return widen(T{static_cast<std::uint16_t>(lane % 2 == 0 ? pair : pair >> 16U)});
    } else {
      return widen(words[lane]);
    }
  }
  [[nodiscard]] SLUICE_HOST_DEVICE Pack<Lanes> widened() const {
    Pack<Lanes> values{};
    for (int lane = 0; lane < Lanes; ++lane) values[lane] = (*this)[lane];
    return values;
  }

 private:
  static SLUICE_HOST_DEVICE void copy(const void* from, void* to) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(StoredPack) % kWidestBytes == 0) {
      for (int i = 0; i < sizeof(StoredPack) / kWidestBytes; ++i)
        static_cast<uint4*>(to)[i] = static_cast<const uint4*>(from)[i];
    } else {
      *static_cast<StoredPack*>(to) = *static_cast<const StoredPack*>(from);
    }
#else
    // A GPU faults on a misaligned pack, so the CPU simulation must fault too.
    const std::uintptr_t both = reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to);
    if (both % alignof(StoredPack) != 0) std::abort();
    std::memcpy(to, from, sizeof(StoredPack));
#endif
  }

  static SLUICE_HOST_DEVICE std::uint32_t round_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    std::uint32_t pair;
    if constexpr (std::is_same_v<T, BFloat16>) {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    }
    return pair;
#else
    return narrow<T>(low).bits | (std::uint32_t{narrow<T>(high).bits} << 16U);
#endif
  }
};

template <int Lanes, typename T>
SLUICE_HOST_DEVICE Pack<Lanes> load(const T* address) {
  return StoredPack<Lanes, T>::at(address).widened();
}

template <int Lanes, typename T>
SLUICE_HOST_DEVICE void store(T* address, const Pack<Lanes>& pack) {
  StoredPack<Lanes, T>::rounded(pack).store_at(address);
}

/// Points into an array whose floating-point type is known only at run time.
struct ElementAddress {
  Elements array;
  std::int64_t index;
};
SLUICE_HOST_DEVICE ElementAddress operator+(const Elements& array, std::int64_t index) {
  return {array, index};
}

template <int Lanes>
SLUICE_HOST_DEVICE Pack<Lanes> load(const ElementAddress& address) {
  return address.array.visit([&](const auto* typed) { return load<Lanes>(typed + address.index); });
}

template <int Lanes>
SLUICE_HOST_DEVICE void store(const ElementAddress& address, const Pack<Lanes>& pack) {
  address.array.visit([&](auto* typed) { store(typed + address.index, pack); });
}

/// Reads and writes arrays of `size` elements as packs, of which the last may be partial.
template <int Lanes>
struct PacksOf {
  std::int64_t size;

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t count() const { return divide_up(size, Lanes); }

  /// Reads the pack at `index`. Lanes past the end of the array are 0.
  template <typename T>
  SLUICE_HOST_DEVICE Pack<Lanes> read(const T* array, std::int64_t index) const {
    const std::int64_t first = index * Lanes;
    if (first + Lanes <= size) return load<Lanes>(array + first);
    Pack<Lanes> pack{};
    for (int lane = 0; lane < Lanes; ++lane) {
      if (first + lane < size) pack[lane] = widen(array[first + lane]);
    }
    return pack;
  }

  template <typename T>
  SLUICE_HOST_DEVICE void write(T* array, std::int64_t index, const Pack<Lanes>& pack) const {
    const std::int64_t first = index * Lanes;
    if (first + Lanes <= size) {
      store(array + first, pack);
      return;
    }
    for (int lane = 0; lane < Lanes; ++lane) {
      if (first + lane < size) array[first + lane] = narrow<T>(pack[lane]);
    }
  }

  [[nodiscard]] SLUICE_HOST_DEVICE Pack<Lanes> read(const Elements& array, std::int64_t index) const {
    return array.visit([&](const auto* typed) { return read(typed, index); });
  }
  SLUICE_HOST_DEVICE void write(const Elements& array, std::int64_t index, const Pack<Lanes>& pack) const {
    array.visit([&](auto* typed) { write(typed, index, pack); });
  }
};
using Packs = PacksOf<kWide>;

}  // namespace sluice::detail::cuda
