// This file partitions the passes of a Winograd convolution among the worker threads.
//
// Splitting the tiles adds no arithmetic, but then every worker reads all the filters, or accumulates a
// gradient for all of them. Splitting the channels avoids that, but then several workers transform the same
// pixels. Each function here picks the mix with the lowest estimated time, from the sizes alone.
#pragma once

#include <cstdint>

#include "ops/convolution/winograd_loops_cpu.h"

namespace sluice::detail {

/// Scratch memory of up to this many floats lives on the worker's stack, which is still cached from the
/// previous kernel. A workspace was usually last written by another core, or a long time ago.
inline constexpr std::int64_t kMostStackFloats = 128 << 10;

/// Pads each matrix by a cache line, so that the 36 matrices do not map to the same few cache sets.
inline std::int64_t point_stride(std::int64_t rows, std::int64_t columns) { return (rows * columns) + 16; }

struct WinogradSizes {
  std::int64_t tiles;
  std::int64_t inputs;
  std::int64_t outputs;
};

/// Partitions the forward and backward-data passes. A task handles one batch of tiles for one block of output
/// channels. Tasks are numbered by part, then block, then batch, so that a worker stays on one block.
struct ImageSplit {
  WinogradSizes sizes;
  /// This is the number of output channels in a block.
  std::int64_t outputs;
  std::int64_t parts;
  std::int64_t batches_in_part;

  [[nodiscard]] std::int64_t blocks() const { return sizes.outputs / outputs; }
  [[nodiscard]] std::int64_t tasks() const { return parts * blocks() * batches_in_part; }
  [[nodiscard]] std::int64_t block_of(std::int64_t task) const { return task / batches_in_part % blocks(); }
  [[nodiscard]] TileRange tiles_of(std::int64_t task) const;
  /// Returns the number of tiles in the largest batch, which is a multiple of 4.
  [[nodiscard]] std::int64_t largest_batch() const;
};

ImageSplit split_images(const WinogradSizes& sizes, std::int64_t workers);

/// Partitions the backward-weight pass. A task sums over one part of the tiles, for one block of input
/// channels and one block of output channels. Tasks are numbered in that order.
struct WeightSplit {
  WinogradSizes sizes;
  /// `inputs` and `outputs` are the numbers of channels in a block.
  std::int64_t inputs;
  std::int64_t outputs;
  std::int64_t parts;
  /// At most this many tiles are transformed together.
  std::int64_t batch;

  [[nodiscard]] std::int64_t blocks() const { return sizes.inputs / inputs * (sizes.outputs / outputs); }
  [[nodiscard]] std::int64_t tasks() const { return parts * blocks(); }
  /// Returns the room for a task's accumulators and for one transformed batch of both x and dy.
  [[nodiscard]] std::int64_t scratch_floats() const {
    return kWinogradPoints *
           (point_stride(inputs, outputs) + point_stride(batch, inputs) + point_stride(batch, outputs));
  }
};

WeightSplit split_weights(const WinogradSizes& sizes, std::int64_t workers);

}  // namespace sluice::detail
