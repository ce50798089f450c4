// Describes how a set of reductions is divided among the threads of a grid.
#pragma once

#include <cstdint>

#include "ops/cuda/grid.h"

namespace sluice::detail::cuda {

/// Gives the indices of the terms that one thread reduces: first, first + step, and so on below end.
struct Terms {
  std::int64_t first;
  std::int64_t step;
  std::int64_t end;

  /// Calls `use(term, fetch(term))` for each term, in order. It fetches several terms before it uses any, as
  /// the compiler cannot overlap the loads by itself where `use` may store to the same array.
  template <int Ahead = 4, typename Fetch, typename Use>
  SLUICE_HOST_DEVICE void visit(const Fetch& fetch, const Use& use) const {
    for (std::int64_t base = first; base < end; base += Ahead * step) {
      Fixed<decltype(fetch(base)), Ahead> fetched{};
      SLUICE_UNROLL
      for (int i = 0; i < Ahead; ++i) {
        if (base + (i * step) < end) fetched[i] = fetch(base + (i * step));
      }
      SLUICE_UNROLL
      for (int i = 0; i < Ahead; ++i) {
        if (base + (i * step) < end) use(base + (i * step), fetched[i]);
      }
    }
  }
};

/// Locates a thread, whose `rank` is its index among the `depth` threads that reduce one part of one output.
struct ThreadCoord {
  std::int64_t output;
  int part;
  int rank;
};

/// The methods are listed from the fastest to the simplest.
enum class FoldMethod : std::uint8_t {
  /// Works like `shuffles`, but a split reduction with a `spread` pass is one launch with a grid barrier.
  cooperative,
  /// Many threads share an output, and load 16 bytes at a time where the shape allows.
  shuffles,
  /// One thread reduces a whole part of an output, one element at a time.
  serial,
};

/// Describes `outputs` reductions of `terms` terms each. A block takes a tile of `width` outputs and gives
/// each output `depth` threads. Long reductions are split into `parts`, which go to different blocks. Every
/// thread has a term, unless there are no terms at all.
struct Tiling {
  std::int64_t outputs;
  std::int64_t terms;
  int width;
  int depth;
  std::int64_t tiles;
  int parts;
  /// If this is true, adjacent threads take adjacent outputs. Otherwise they take adjacent terms.
  bool across_outputs;
  /// A thread loads this many elements for one term.
  int lanes;
  FoldMethod method;

  /// Returns the distance between the thread indices of consecutive ranks.
  [[nodiscard]] SLUICE_HOST_DEVICE int rank_spacing() const { return across_outputs ? width : 1; }

  /// Returns how many of an output's ranks are in one warp.
  [[nodiscard]] SLUICE_HOST_DEVICE int ranks_in_warp() const {
    if (!across_outputs) return depth < kWarp ? depth : kWarp;
    return width < kWarp ? kWarp / width : 1;
  }

  /// Returns a thread's position in the tiling. In the last tile, its output may be past the end.
  [[nodiscard]] SLUICE_HOST_DEVICE ThreadCoord seat(std::int64_t block, int thread) const {
    const int column = across_outputs ? thread % width : thread / depth;
    const int rank = across_outputs ? thread / width : thread % depth;
    // A grid has fewer than 2^31 blocks, and 32-bit division is much faster on a GPU than 64-bit division.
    const auto part = static_cast<std::uint32_t>(block) / static_cast<std::uint32_t>(tiles);
    return {((block - (part * tiles)) * width) + column, static_cast<int>(part), rank};
  }

  [[nodiscard]] SLUICE_HOST_DEVICE Terms terms_of(const ThreadCoord& seat) const {
    return {(std::int64_t{seat.part} * depth) + seat.rank, std::int64_t{parts} * depth, terms};
  }
};

struct TilingRequest {
  std::int64_t outputs;
  std::int64_t terms;
  /// This is true if the outputs are adjacent in memory, and false if the terms of one output are.
  bool across_outputs;
  /// With more than one lane, a term or an output is that many neighbouring elements, which fill 16 bytes.
  int lanes = 1;
  int max_parts = 1024;
  FoldMethod method = FoldMethod::shuffles;
};

/// Returns `lanes` if the method uses vectorised loads and `lanes` divides `run`, and otherwise returns 1.
inline int lanes_for(FoldMethod method, std::int64_t run, int lanes) {
  return method != FoldMethod::serial && run > 0 && run % lanes == 0 ? lanes : 1;
}

/// The tiling depends only on the request, so a sum is rounded the same way on every run and every GPU.
Tiling plan_tiling(const TilingRequest& request);

}  // namespace sluice::detail::cuda
