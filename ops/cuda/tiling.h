// How the threads of a grid share a set of reductions.
#pragma once

#include <cstdint>

#include "ops/cuda/grid.h"

namespace sluice::detail::cuda {

/// One thread's terms: first, first + step, and so on below end.
struct Terms {
  std::int64_t first;
  std::int64_t step;
  std::int64_t end;

  /// Calls `use(term, fetch(term))` for each, in order. It fetches several before it uses any: the
  /// compiler cannot overlap the loads by itself where `use` may store to the same array.
  template <typename Fetch, typename Use>
  SLUICE_HOST_DEVICE void visit(const Fetch& fetch, const Use& use) const {
    constexpr int kAhead = 4;
    for (std::int64_t base = first; base < end; base += kAhead * step) {
      Fixed<decltype(fetch(base)), kAhead> fetched{};
      for (int i = 0; i < kAhead; ++i) {
        if (base + (i * step) < end) fetched[i] = fetch(base + (i * step));
      }
      for (int i = 0; i < kAhead; ++i) {
        if (base + (i * step) < end) use(base + (i * step), fetched[i]);
      }
    }
  }
};

/// A thread's place: it is one of the `depth` ranks that work on one part of one output.
struct Seat {
  std::int64_t output;
  int part;
  int rank;
};

/// `outputs` reductions of `terms` terms each. A block takes a tile of `width` outputs and gives
/// each `depth` threads. Long reductions are cut into `parts`, which go to different blocks.
/// Every thread has a term, unless there are none at all.
struct Tiling {
  std::int64_t outputs;
  std::int64_t terms;
  int width;
  int depth;
  std::int64_t tiles;
  int parts;
  /// Neighbouring threads take neighbouring outputs; otherwise, neighbouring terms.
  bool across_outputs;

  /// How far apart the threads of consecutive ranks are.
  [[nodiscard]] SLUICE_HOST_DEVICE int rank_spacing() const { return across_outputs ? width : 1; }

  /// In the last tile, the output may be past the end.
  [[nodiscard]] SLUICE_HOST_DEVICE Seat seat(std::int64_t block, int thread) const {
    const int column = across_outputs ? thread % width : thread / depth;
    const int rank = across_outputs ? thread / width : thread % depth;
    return {((block % tiles) * width) + column, static_cast<int>(block / tiles), rank};
  }

  [[nodiscard]] SLUICE_HOST_DEVICE Terms terms_of(const Seat& seat) const {
    return {(std::int64_t{seat.part} * depth) + seat.rank, std::int64_t{parts} * depth, terms};
  }
};

struct TilingRequest {
  std::int64_t outputs;
  std::int64_t terms;
  /// Whether it is the outputs that are neighbours in memory, and not the terms of one output.
  bool across_outputs;
  /// The floats that a thread reads for one term.
  int lanes = 1;
  int max_parts = 1024;
};

/// Depends on nothing but the request, so a sum is rounded alike on every run and every GPU.
Tiling plan_tiling(const TilingRequest& request);

}  // namespace sluice::detail::cuda
