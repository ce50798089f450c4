// These helpers iterate over Winograd tiles. Highway includes this file once for each instruction set.
#if defined(SLUICE_WINOGRAD_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_WINOGRAD_TILES_INL
#undef SLUICE_WINOGRAD_TILES_INL
#else
#define SLUICE_WINOGRAD_TILES_INL
#endif

#include <hwy/highway.h>

#include <array>

#include "ops/convolution/winograd_loops_cpu.h"
#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::detail::HWY_NAMESPACE::winograd {

/// Locates one block of channels of one tile.
struct Patch {
  /// `plane` is the block's offset in the images, and `point` is its offset in a point's matrix.
  int64_t plane;
  int64_t point;
  int64_t channel;
  /// This is the tile's index within the visited range.
  int64_t tile;
  /// `top` and `left` are the coordinates of the tile's first result.
  int64_t top;
  int64_t left;
};

/// Calls `visit(patch)` for each channel block of each tile. `Interleaved` images are channels-last.
template <bool Interleaved, typename Visit>
HWY_INLINE void for_each_patch(const TiledImages& shape, TileRange tiles, Visit visit) {
  const int64_t pixels = shape.height * shape.width;
  const int64_t tile_row = tiles.first / shape.tile_columns();
  int64_t image = tile_row / shape.tile_rows();
  int64_t top = tile_row % shape.tile_rows() * kWinogradTile;
  int64_t left = tiles.first % shape.tile_columns() * kWinogradTile;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    for (int64_t channel = 0; channel < shape.channels; channel += kLanes) {
      visit(Patch{
          .plane = (image * shape.stored_channels * pixels) + (Interleaved ? channel : channel * pixels),
          .point = (tile * shape.channels) + channel,
          .channel = channel,
          .tile = tile,
          .top = top,
          .left = left});
    }
    left += kWinogradTile;
    if (left < shape.width) continue;
    left = 0;
    top += kWinogradTile;
    if (top < shape.height) continue;
    top = 0;
    ++image;
  }
}

/// Reads the `Size` by `Size` pixels around a patch. Pixels outside the image read as zeros.
template <int Size, bool Interleaved>
class Pixels {
 public:
  HWY_INLINE Pixels(const TiledImages& shape, const float* images, const Patch& patch)
      : pixel_(Interleaved ? shape.stored_channels : kLanes),
        starts_row_(patch.left == 0),
        columns_(shape.width - patch.left) {
    const int64_t row_size = shape.width * pixel_;
    const float* corner = images + patch.plane + (patch.top * row_size) + (patch.left * pixel_);
    for (int64_t i = -kBorder; i < Size - kBorder; ++i) {
      const bool inside = i < 0 ? patch.top > 0 : i == 0 || patch.top + i < shape.height;
      rows_[i + kBorder] = inside ? corner + (i * row_size) : kZeros.data() + kLargestPixel;
    }
  }

  [[nodiscard]] HWY_INLINE Line<Size> column(int64_t j) const {
    const int64_t at = j - kBorder;
    const bool inside = at < 0 ? !starts_row_ : at == 0 || at < columns_;
    Line<Size> line;
    for (int i = 0; i < Size; ++i)
      line[i] = inside ? load(rows_[i] + (at * (Interleaved ? pixel_ : kLanes))) : hn::Zero(Floats());
    return line;
  }

  /// Copies the pixels row by row.
  HWY_INLINE void copy_to(float* copy) const {
    for (int j = 0; j < Size; ++j) {
      const Line<Size> line = column(j);
      for (int i = 0; i < Size; ++i) store(line[i], copy + (((Size * i) + j) * kLanes));
    }
  }

 private:
  static constexpr int64_t kBorder = (Size - kWinogradTile) / 2;
  static constexpr int64_t kLargestPixel = Interleaved ? kMostWinogradChannels : kLanes;
  alignas(64) static constexpr std::array<float, 6 * kLargestPixel> kZeros{};

  /// Each row pointer points at the column of the tile's first result.
  const float* rows_[Size];  // NOLINT(modernize-avoid-c-arrays)
  int64_t pixel_;
  bool starts_row_;
  int64_t columns_;
};

/// Returns the stride, in floats, from one block of channels to the next.
template <bool Interleaved>
HWY_INLINE int64_t block_stride(const TiledImages& shape) {
  return Interleaved ? kLanes : kLanes * shape.height * shape.width;
}

/// Gathers the nine filter taps from one input channel to a vector of output channels.
HWY_INLINE void gather_taps(const FilterMatrix& shape, const float* filters, int64_t input, int64_t output,
                            float* taps) {
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    const float* filter = filters + (input * shape.input_stride) + ((output + lane) * shape.output_stride);
    for (int64_t tap = 0; tap < 9; ++tap)
      taps[(tap * kLanes) + lane] = filter[(shape.flipped ? 8 - tap : tap) * shape.tap_stride];
  }
}

// The slow paths below are rarely taken, and are defined in winograd_direct_cpu.cpp.

/// Compares the sum of squares of each result's window with `least`. `patch` is the tile's first patch.
template <bool Interleaved>
TileCheck check_windows(TiledImages shape, const float* images, Patch patch, float least);
template <bool Interleaved>
void convolve_directly(const TiledImages& shape, const float* images, TileRange tiles,
                       const TileCheck* checks, const FilterMatrix& matrix, const float* filters,
                       PointMatrices points, int64_t columns);
void add_gradient_directly(const TiledImages& shape, const float* x, const TiledImages& results,
                           const float* dy, TileRange tiles, const TileCheck* checks,
                           const FilterMatrix& matrix, float* filters);

}  // namespace sluice::detail::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
