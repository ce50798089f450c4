// This file declares the SIMD loops of Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016).
//
// An image is cut into tiles of 4x4 results, each of which reads 6x6 pixels. The transform turns these pixels
// into 36 points, and at each point the convolution is a GEMM over the channels. That takes 36
// multiplications where direct convolution takes 144.
//
// The transforms mix a tile's pixels, so each result's rounding error is proportional to the largest pixel,
// even one outside its window. A tile for which that matters falls back to direct convolution.
#pragma once

#include <sluice/shape.h>

#include <cstdint>
#include <span>

#include "ops/convolution/convolution.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail {

inline constexpr std::int64_t kWinogradTile = 4;
inline constexpr std::int64_t kWinogradPoints = 36;
inline constexpr std::int64_t kMostWinogradChannels = 512;

/// Describes images stored in blocks of `WinogradLoops::lanes` channels. Tile indices span the whole batch.
struct TiledImages {
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  /// This exceeds `channels` if the struct describes only a slice of the array's channels.
  std::int64_t stored_channels;

  /// Describes a slice of `count` consecutive channels. The image pointer must then be at the first of them.
  [[nodiscard]] TiledImages some_channels(std::int64_t count) const {
    return {count, height, width, stored_channels};
  }
  [[nodiscard]] std::int64_t tile_rows() const { return divide_up(height, kWinogradTile); }
  [[nodiscard]] std::int64_t tile_columns() const { return divide_up(width, kWinogradTile); }
};

inline TiledImages tiled(const Shape& images) {
  return {.channels = images[1], .height = images[2], .width = images[3], .stored_channels = images[1]};
}

inline std::int64_t count_tiles(const Shape& images) {
  return images[0] * tiled(images).tile_rows() * tiled(images).tile_columns();
}

struct TileRange {
  std::int64_t first;
  std::int64_t count;
};

/// Refers to one row-major matrix for each Winograd point. The matrices are `stride` floats apart.
struct PointMatrices {
  float* data;
  std::int64_t stride;
};

/// Describes the 3x3 filters as a matrix from input to output channels. Strides are in floats.
struct FilterMatrix {
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t input_stride;
  std::int64_t output_stride;
  /// If set, each filter is rotated by 180 degrees.
  bool flipped;
  std::int64_t tap_stride = 1;
};

/// Records the special handling that a tile's pixels need.
struct TileCheck {
  /// Selects direct convolution, because a pixel is not finite or dwarfs the whole window of some result.
  bool is_direct;
  /// Has one bit per result, row by row, set if the result's window is all zeros while the tile is not.
  std::uint16_t blank;
};

/// At most this many tiles are transformed together.
inline constexpr std::int64_t kMostWinogradTiles = 512;

struct WinogradLoops {
  std::int64_t lanes;

  /// Transforms each tile's 6x6 pixels into (tiles, channels) point matrices, and checks each tile.
  void (*from_inputs)(const TiledImages& shape, const float* images, TileRange tiles, PointMatrices points,
                      TileCheck* checks);
  /// Overwrites the first 16 points of each `is_direct` tile with its 16 results. The matrices have `columns`
  /// columns, of which the filters produce the first `matrix.outputs`.
  void (*convolve_directly)(const TiledImages& shape, const float* images, TileRange tiles,
                            const TileCheck* checks, const FilterMatrix& matrix, const float* filters,
                            PointMatrices points, std::int64_t columns);
  /// Transforms each tile's points into its 4x4 results and applies the epilogue.
  void (*to_results)(const TiledImages& shape, PointMatrices points, TileRange tiles, const TileCheck* checks,
                     BoundEpilogue epilogue, float* images);
  /// The next four loops are the channels-last versions of the three above. A tile may be transformed a few
  /// channels at a time, so checking it is a separate step.
  void (*from_interleaved_inputs)(const TiledImages& shape, const float* images, TileRange tiles,
                                  PointMatrices points);
  void (*check_interleaved)(const TiledImages& shape, const float* images, TileRange tiles,
                            TileCheck* checks);
  decltype(convolve_directly) convolve_interleaved_directly;
  decltype(to_results) to_interleaved_results;
  /// Applies the transpose of `to_results`, which backpropagates a gradient through that transform.
  void (*from_results)(const TiledImages& shape, const float* images, TileRange tiles, PointMatrices points);

  /// Computes row `input` of the transformed filters, which are (inputs, outputs) matrices.
  void (*from_filters)(const FilterMatrix& shape, const float* filters, std::int64_t input,
                       PointMatrices points);
  /// Applies the transpose of `from_filters`.
  void (*to_filters)(const FilterMatrix& shape, PointMatrices points, std::int64_t input, float* filters);
  /// Adds the contribution of the `is_direct` tiles to the weight gradient.
  void (*add_gradient_directly)(const TiledImages& shape, const float* x, const TiledImages& results,
                                const float* dy, TileRange tiles, const TileCheck* checks,
                                const FilterMatrix& matrix, float* filters);
};

/// Marks every tile as direct if the GEMM results, which have `columns` columns, reveal a filter that is not
/// finite. Returns whether any tile is direct.
bool check_gemm_results(PointMatrices products, std::int64_t columns, std::span<TileCheck> checks);

/// Returns whether the loops can compute this convolution. Another algorithm may still be faster.
bool fits_winograd(const Convolution& op);

/// Returns the loops for the best instruction set of this CPU.
const WinogradLoops& winograd_loops();

}  // namespace sluice::detail
