// Defines the GPU program behind every reduction: sums, maxima, softmax and batch norm. It reduces within
// each warp by shuffles and then across warps through shared memory, in a fixed order and with no atomics. A
// struct like this describes the reduction:
//
//     struct Reducer {
//       using Value = ...;                        // the partial result of some of an output's terms
//       Value gather(output, Terms) const;        // reduces one thread's terms
//       static Value merge(Value, Value);
//       void finish(output, Value total) const;   // called once for each output
//       void spread(output, Value total, Terms) const;  // optional: a second pass over the terms
//     };
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cuda/grid.h"
#include "ops/cuda/tiling.h"

namespace sluice::detail::cuda {

template <typename Reducer>
concept Spreads = requires { &Reducer::spread; };

/// In a reduction with a `spread` pass, every block merges all the partial results of its outputs for itself.
/// That saves a stage, and is cheap up to this many parts.
inline constexpr int kMaxSpreadParts = 128;

enum class FoldStage : std::uint8_t {
  whole,    // reduces terms to results, when there is only one part
  split,    // reduces terms to a partial result for each part
  combine,  // reduces the partial results to final results
};

template <typename Reducer>
struct Fold {
  using Value = typename Reducer::Value;
  using Shared = Fixed<Value, kThreads>;

  Reducer reducer;
  Tiling tiling;
  FoldStage first_stage;
  int stages;
  std::int64_t blocks;
  Value* partials;  // [part][output]

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& values) const {
    const FoldStage stage = block.stage == 0 ? first_stage : FoldStage::combine;
    const bool combining = stage == FoldStage::combine;
    const int ranks = combining && tiling.parts < tiling.depth ? tiling.parts : tiling.depth;
    const int spacing = tiling.rank_spacing();
    const int ranks_in_warp = tiling.ranks_in_warp();
    const auto seat_of = [&](int thread) { return tiling.seat(block.index, thread); };

    block.each_merging(
        ranks_in_warp, spacing,
        [&](int thread) {
          const ThreadCoord seat = seat_of(thread);
          if (seat.output >= tiling.outputs || seat.rank >= ranks) return Value{};
          return combining ? merge_parts(seat) : reducer.gather(seat.output, tiling.terms_of(seat));
        },
        [&](int thread, int half, const Value& own, const Value& other) {
          return seat_of(thread).rank + half < ranks ? Reducer::merge(own, other) : own;
        },
        [&](int thread, const Value& value) {
          if ((seat_of(thread).rank & (ranks_in_warp - 1)) == 0) values[thread] = value;
        });
    block.each([&](int thread) {
      const ThreadCoord seat = seat_of(thread);
      const bool spreads = Spreads<Reducer> && stage != FoldStage::split;
      if (seat.output >= tiling.outputs || (seat.rank > 0 && !spreads)) return;
      const int first = thread - (seat.rank * spacing);
      Value total = values[first];
      for (int rank = ranks_in_warp; rank < ranks; rank += ranks_in_warp)
        total = Reducer::merge(total, values[first + (rank * spacing)]);
      deliver(stage, seat, total);
    });
  }

 private:
  [[nodiscard]] SLUICE_HOST_DEVICE Value& partial(std::int64_t part, const ThreadCoord& seat) const {
    return partials[(part * tiling.outputs) + seat.output];
  }

  [[nodiscard]] SLUICE_HOST_DEVICE Value merge_parts(const ThreadCoord& seat) const {
    constexpr int kAhead = sizeof(Value) > 32 ? 2 : 4;  // more would not fit in registers
    Value total = partial(seat.rank, seat);
    Terms{seat.rank + tiling.depth, tiling.depth, tiling.parts}.visit<kAhead>(
        [&](std::int64_t part) { return partial(part, seat); },
        [&](std::int64_t /*part*/, const Value& value) { total = Reducer::merge(total, value); });
    return total;
  }

  SLUICE_HOST_DEVICE void deliver(FoldStage stage, const ThreadCoord& seat, const Value& total) const {
    if (stage == FoldStage::split) {
      partial(seat.part, seat) = total;
      return;
    }
    if (seat.rank == 0 && seat.part == 0) reducer.finish(seat.output, total);
    if constexpr (Spreads<Reducer>) reducer.spread(seat.output, total, tiling.terms_of(seat));
  }
};

template <typename Reducer>
std::size_t fold_workspace(const Tiling& tiling) {
  if (tiling.parts == 1) return 0;
  return static_cast<std::size_t>(tiling.parts * tiling.outputs) * sizeof(typename Reducer::Value);
}

/// Queues a reduction as one launch, or as two if the tiling has several parts and is not cooperative. The
/// results are bit-identical either way. `launcher` is called as `Launcher::launch` would be.
template <typename Reducer, typename Launch>
void fold(Stream& stream, const Tiling& tiling, void* workspace, const Reducer& reducer,
          const Launch& launcher) {
  const auto launch = [&](FoldStage first, int stages, int parts) {
    auto* partials = static_cast<typename Reducer::Value*>(workspace);
    const std::int64_t blocks = tiling.tiles * parts;
    launcher(stream, blocks, Fold<Reducer>{reducer, tiling, first, stages, blocks, partials});
  };
  if (tiling.parts == 1) {
    launch(FoldStage::whole, 1, 1);
  } else if (Spreads<Reducer> && tiling.method == FoldMethod::cooperative) {
    launch(FoldStage::split, 2, tiling.parts);
  } else {
    launch(FoldStage::split, 1, tiling.parts);
    launch(FoldStage::combine, 1, Spreads<Reducer> ? tiling.parts : 1);
  }
}

template <typename Reducer>
void fold(Stream& stream, const Tiling& tiling, void* workspace, const Reducer& reducer) {
  fold(stream, tiling, workspace, reducer, &Launcher<Fold<Reducer>>::launch);
}

}  // namespace sluice::detail::cuda
