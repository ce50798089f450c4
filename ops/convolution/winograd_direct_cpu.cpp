// This file detects the tiles for which Winograd's transforms are inaccurate, and convolves them directly.
#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/winograd_direct_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/convolution/winograd_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE::winograd {

template <bool Interleaved>
TileCheck check_windows(TiledImages shape, const float* images, Patch patch, float least) {
  Line<4> energies[4];  // NOLINT(modernize-avoid-c-arrays)
  Line<4> peaks[4];     // NOLINT(modernize-avoid-c-arrays): they tell zeros from squares that underflow
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) energies[i][j] = peaks[i][j] = hn::Zero(Floats());
  }
  for (int64_t channel = 0; channel < shape.channels;
       channel += kLanes, images += block_stride<Interleaved>(shape)) {
    const Pixels<6, Interleaved> pixels(shape, images, patch);
    for (int column = 0; column < 6; ++column) {
      const Line<6> line = pixels.column(column);
      for (int i = 0; i < 4; ++i) {
        const Vec energy =
            hn::MulAdd(line[i], line[i], hn::MulAdd(line[i + 1], line[i + 1], line[i + 2] * line[i + 2]));
        const Vec peak = hn::Max(hn::Abs(line[i]), hn::Max(hn::Abs(line[i + 1]), hn::Abs(line[i + 2])));
        for (int j = std::max(column - 2, 0); j <= std::min(column, 3); ++j) {
          energies[i][j] += energy;
          peaks[i][j] = hn::Max(peaks[i][j], peak);
        }
      }
    }
  }
  unsigned blank = 0;
  for (unsigned i = 0; i < 4 && patch.top + i < shape.height; ++i) {
    for (unsigned j = 0; j < 4 && patch.left + j < shape.width; ++j) {
      if (hn::ReduceSum(Floats(), energies[i][j]) >= least) continue;
      if (hn::ReduceMax(Floats(), peaks[i][j]) > 0) return {.is_direct = true, .blank = 0};
      blank |= 1U << ((4 * i) + j);
    }
  }
  return {.is_direct = false, .blank = static_cast<std::uint16_t>(blank)};
}

/// Returns the index, among a tile's 6x6 pixels, of the pixel that a tap of a result reads.
constexpr int64_t pixel_under(int64_t result, int64_t tap) {
  return (6 * ((result / 4) + (tap / 3))) + (result % 4) + (tap % 3);
}

/// Accumulates one block of input channels into a vector of output channels, for the 16 results of a tile.
HWY_INLINE void add_windows(const float* pixels, const float* taps, bool is_first, float* results,
                            int64_t stride) {
  constexpr int kTogether = 8;
  for (int64_t first = 0; first < 16; first += kTogether) {
    Line<kTogether> sums;
    for (int i = 0; i < kTogether; ++i)
      sums[i] = is_first ? hn::Zero(Floats()) : load(results + ((first + i) * stride));
    for (int64_t tap = 0; tap < 9; ++tap) {
      const float* under = pixels + (pixel_under(first, tap) * kLanes);
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const Vec weights = load(taps + (((9 * lane) + tap) * kLanes));
        HWY_UNROLL(8)
        for (int i = 0; i < kTogether; ++i)
          sums[i] = plus_times(sums[i], under[(pixel_under(i, 0) * kLanes) + lane], weights);
      }
    }
    for (int i = 0; i < kTogether; ++i) store(sums[i], results + ((first + i) * stride));
  }
}

template <bool Interleaved>
void convolve_directly(const TiledImages& shape, const float* images, TileRange tiles,
                       const TileCheck* checks, const FilterMatrix& matrix, const float* filters,
                       PointMatrices points, int64_t columns) {
  std::array<float, 9 * kLanes * kLanes> taps{};
  std::array<float, kWinogradPoints * kLanes> pixels{};
  for (int64_t input = 0; input < shape.channels;
       input += kLanes, images += block_stride<Interleaved>(shape)) {
    for (int64_t output = 0; output < matrix.outputs; output += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane)
        gather_taps(matrix, filters, input + lane, output, taps.data() + (9 * lane * kLanes));
      for_each_patch<Interleaved>(shape.some_channels(kLanes), tiles,
                                  [&](const Patch& patch) SLUICE_INLINE_LAMBDA {
                                    if (!checks[patch.tile].is_direct) return;
                                    Pixels<6, Interleaved>(shape, images, patch).copy_to(pixels.data());
                                    add_windows(pixels.data(), taps.data(), input == 0,
                                                points.data + (patch.tile * columns) + output, points.stride);
                                  });
    }
  }
}

/// Adds a patch's contribution to the weight gradient, for one block of input and one of output channels.
HWY_INLINE void add_taps(const float* pixels, const float* dy, int64_t rows, int64_t columns,
                         const FilterMatrix& matrix, float* filters) {
  std::array<float, kLanes> terms{};
  for (int64_t input = 0; input < kLanes; ++input) {
    for (int64_t tap = 0; tap < 9; ++tap) {
      Vec sum = hn::Zero(Floats());
      for (int64_t result = 0; result < 4 * rows; ++result) {
        if (result % 4 < columns)
          sum = plus_times(sum, pixels[(pixel_under(result, tap) * kLanes) + input],
                           load(dy + (result * kLanes)));
      }
      store(sum, terms.data());
      float* first = filters + (input * matrix.input_stride) + tap;
      for (int64_t lane = 0; lane < kLanes; ++lane) first[lane * matrix.output_stride] += terms.at(lane);
    }
  }
}

void add_gradient_directly(const TiledImages& shape, const float* x, const TiledImages& results,
                           const float* dy, TileRange tiles, const TileCheck* checks,
                           const FilterMatrix& matrix, float* filters) {
  std::array<float, kWinogradPoints * kLanes> pixels{};
  std::array<float, 16 * kLanes> gradients{};
  for_each_patch<false>(shape, tiles, [&](const Patch& input) HWY_ATTR {
    if (!checks[input.tile].is_direct) return;
    Pixels<6, false>(shape, x, input).copy_to(pixels.data());
    for_each_patch<false>(
        results, {.first = tiles.first + input.tile, .count = 1}, [&](const Patch& output) HWY_ATTR {
          Pixels<4, false>(results, dy, output).copy_to(gradients.data());
          add_taps(pixels.data(), gradients.data(), std::min(kWinogradTile, shape.height - input.top),
                   shape.width - input.left, matrix,
                   filters + (input.channel * matrix.input_stride) + (output.channel * matrix.output_stride));
        });
  });
}

template TileCheck check_windows<false>(TiledImages, const float*, Patch, float);
template TileCheck check_windows<true>(TiledImages, const float*, Patch, float);
template void convolve_directly<false>(const TiledImages&, const float*, TileRange, const TileCheck*,
                                       const FilterMatrix&, const float*, PointMatrices, int64_t);
template void convolve_directly<true>(const TiledImages&, const float*, TileRange, const TileCheck*,
                                      const FilterMatrix&, const float*, PointMatrices, int64_t);

}  // namespace sluice::detail::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();
