// The program behind every reduction: sums, maxima, softmax and batch norm. It merges in a fixed
// order and uses no atomics. What is reduced is a struct like this:
//
//     struct Reducer {
//       using Value = ...;                        // what some of an output's terms come to
//       Value gather(output, Terms) const;        // that of one thread's terms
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

/// Every block that spreads merges all of its outputs' parts for itself. That saves a launch, and
/// is cheap up to this many parts.
inline constexpr int kMaxSpreadParts = 128;

enum class FoldStage : std::uint8_t {
  whole,    // terms -> results, where there is one part
  split,    // terms -> a value for each part
  combine,  // those values -> results
};

template <typename Reducer>
struct Fold {
  using Value = typename Reducer::Value;
  using Shared = Fixed<Value, kThreads>;

  Reducer reducer;
  Tiling tiling;
  FoldStage stage;
  Value* partials;  // [part][output]

  template <typename Block>
  SLUICE_HOST_DEVICE void run(Block& block, Shared& values) const {
    const auto each_seat = [&](const auto& step) {
      block.each([&](int thread) {
        const Seat seat = tiling.seat(block.index, thread);
        if (seat.output < tiling.outputs) step(thread, seat);
      });
    };
    const bool combining = stage == FoldStage::combine;
    const int ranks = combining && tiling.parts < tiling.depth ? tiling.parts : tiling.depth;
    const int spacing = tiling.rank_spacing();

    each_seat([&](int thread, const Seat& seat) {
      if (seat.rank >= ranks) return;
      values[thread] = combining ? merge_parts(seat) : reducer.gather(seat.output, tiling.terms_of(seat));
    });
    for (int half = tiling.depth / 2; half > 0; half /= 2) {
      each_seat([&](int thread, const Seat& seat) {
        if (seat.rank >= half || seat.rank + half >= ranks) return;
        values[thread] = Reducer::merge(values[thread], values[thread + (half * spacing)]);
      });
    }
    each_seat([&](int thread, const Seat& seat) { deliver(seat, values[thread - (seat.rank * spacing)]); });
  }

 private:
  [[nodiscard]] SLUICE_HOST_DEVICE Value& partial(std::int64_t part, const Seat& seat) const {
    return partials[(part * tiling.outputs) + seat.output];
  }

  [[nodiscard]] SLUICE_HOST_DEVICE Value merge_parts(const Seat& seat) const {
    Value total = partial(seat.rank, seat);
    Terms{seat.rank + tiling.depth, tiling.depth, tiling.parts}.visit(
        [&](std::int64_t part) { return partial(part, seat); },
        [&](std::int64_t /*part*/, const Value& value) { total = Reducer::merge(total, value); });
    return total;
  }

  SLUICE_HOST_DEVICE void deliver(const Seat& seat, Value total) const {
    if (stage == FoldStage::split) {
      if (seat.rank == 0) partial(seat.part, seat) = total;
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

/// Queues one launch, or two if the tiling has parts.
template <typename Reducer>
void fold(Stream& stream, const Tiling& tiling, void* workspace, const Reducer& reducer) {
  const auto launch = [&](FoldStage stage, int parts) {
    auto* partials = static_cast<typename Reducer::Value*>(workspace);
    Launcher<Fold<Reducer>>::launch(stream, tiling.tiles * parts, {reducer, tiling, stage, partials});
  };
  if (tiling.parts == 1) {
    launch(FoldStage::whole, 1);
  } else {
    launch(FoldStage::split, tiling.parts);
    launch(FoldStage::combine, Spreads<Reducer> ? tiling.parts : 1);
  }
}

}  // namespace sluice::detail::cuda
