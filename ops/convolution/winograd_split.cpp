#include "ops/convolution/winograd_split.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

namespace sluice::detail {
namespace {

using std::int64_t;

/// The GEMM needs a multiple of four rows, and is fastest with a multiple of twelve.
constexpr int64_t kTileStep = 4;
constexpr int64_t kTileGroup = 12;
/// Above this count the transformed filters overflow the cache, and only a wide batch amortises their fetch.
constexpr int64_t kMostCachedFilters = 64 * 64;
constexpr int64_t kWideBatch = 8 * kTileGroup;
static_assert(kWideBatch <= kMostWinogradTiles);

// The costs below are rough, in cycles of a core that does one 16-float multiply-add per cycle.

/// This is the GEMM cost per tile and filter.
constexpr double kProductCost = kWinogradPoints / 16.0;
/// This is the cost of an image transform per tile and channel.
constexpr double kTransformCost = 12;
/// This is the cost of transforming one filter.
constexpr double kFilterTransformCost = 16;
/// These are the costs per float fetched from another core, and streamed from the shared cache during a GEMM.
constexpr double kFetchCost = 0.5;
constexpr double kStreamCost = 0.25;
/// This is the overhead of one more parallel loop.
constexpr double kLoopCost = 4000;

/// Returns the widths that divide the channels into equal blocks of whole vectors, widest first.
std::vector<int64_t> block_widths(int64_t channels) {
  std::vector<int64_t> widths;
  for (int64_t width = channels; width > 0; width -= 16) {
    if (channels % width == 0) widths.push_back(width);
  }
  return widths;
}

/// Returns the cost per tile and channel. Images that workers share are mostly in another core's cache.
double transform_cost(bool is_shared) {
  return kTransformCost + (is_shared ? kWinogradTile * kWinogradTile * kFetchCost : 0);
}

double time_of(const ImageSplit& split, int64_t workers) {
  const auto inputs = static_cast<double>(split.sizes.inputs);
  const auto outputs = static_cast<double>(split.outputs);
  const auto tasks = static_cast<double>(divide_up(split.tasks(), workers));
  const double tiles = static_cast<double>(round_up(split.sizes.tiles, kTileStep)) /
                       static_cast<double>(split.parts * split.batches_in_part);
  const bool streams = split.sizes.inputs * split.outputs > kMostCachedFilters;
  const double tile = (kProductCost * inputs * outputs) + (transform_cost(split.blocks() > 1) * inputs) +
                      (kTransformCost * outputs) + (streams ? kWinogradPoints * kFetchCost * inputs : 0);
  const double filters =
      kWinogradPoints * inputs * outputs * (kFetchCost + (streams ? tasks * kStreamCost : 0));
  return (tasks * tiles * tile) + filters;
}

double time_of(const WeightSplit& split, int64_t workers) {
  const auto filters = static_cast<double>(split.inputs * split.outputs);
  const int64_t tiles = divide_up(split.sizes.tiles, split.parts);
  const double tile = (kProductCost * filters) + (transform_cost(split.blocks() > 1) *
                                                  static_cast<double>(split.inputs + split.outputs));
  double task = (static_cast<double>(tiles) * tile) + (kFilterTransformCost * filters);
  if (split.scratch_floats() > kMostStackFloats)
    task += 2 * kFetchCost * static_cast<double>(split.scratch_floats());
  if (split.inputs * split.outputs > kMostCachedFilters)
    task += static_cast<double>(divide_up(tiles, split.batch)) * kWinogradPoints * filters * kStreamCost;
  // Partial gradients are written, and read again by a loop that adds them up.
  if (split.parts > 1) task += 4 * kFetchCost * 9 * filters;
  return (static_cast<double>(divide_up(split.tasks(), workers)) * task) + (split.parts > 1 ? kLoopCost : 0);
}

/// Keeps the first of the fastest splits that it is offered.
template <typename Split>
struct Fastest {
  void offer(const Split& other, int64_t workers) {
    const double estimate = time_of(other, workers);
    if (estimate >= time) return;
    time = estimate;
    split = other;
  }

  Split split{};
  double time = std::numeric_limits<double>::infinity();
};

}  // namespace

TileRange ImageSplit::tiles_of(int64_t task) const {
  const int64_t batch = (task / (batches_in_part * blocks()) * batches_in_part) + (task % batches_in_part);
  const auto first_of = [&](int64_t index) {
    return std::min(divide_up(sizes.tiles, kTileStep) * index / (parts * batches_in_part) * kTileStep,
                    sizes.tiles);
  };
  return {.first = first_of(batch), .count = first_of(batch + 1) - first_of(batch)};
}

int64_t ImageSplit::largest_batch() const {
  return divide_up(sizes.tiles, kTileStep * parts * batches_in_part) * kTileStep;
}

ImageSplit split_images(const WinogradSizes& sizes, int64_t workers) {
  Fastest<ImageSplit> fastest;
  for (const int64_t outputs : block_widths(sizes.outputs)) {
    const int64_t batch = sizes.inputs * outputs <= kMostCachedFilters ? kTileGroup : kWideBatch;
    const int64_t parts =
        std::min(workers / std::gcd(workers, sizes.outputs / outputs), divide_up(sizes.tiles, kTileStep));
    fastest.offer({sizes, outputs, parts, divide_up(sizes.tiles, parts * batch)}, workers);
  }
  return fastest.split;
}

WeightSplit split_weights(const WinogradSizes& sizes, int64_t workers) {
  Fastest<WeightSplit> fastest;
  for (const int64_t outputs : block_widths(sizes.outputs)) {
    for (const int64_t inputs : block_widths(sizes.inputs)) {
      const int64_t batch = inputs * outputs <= kMostCachedFilters ? 2 * kTileGroup : kWideBatch;
      for (int64_t parts = 1; parts <= std::min(workers, sizes.tiles); ++parts) {
        const int64_t tiles = divide_up(sizes.tiles, parts);
        fastest.offer({sizes, inputs, outputs, parts, divide_up(tiles, divide_up(tiles, batch))}, workers);
      }
    }
  }
  return fastest.split;
}

}  // namespace sluice::detail
