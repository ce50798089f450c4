#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace sluice::detail {

/// Tracks which bytes of an arena are taken at which steps. It is a segment tree over the steps whose nodes
/// hold merged byte ranges, so a search skips a whole stack of neighbouring buffers at once.
class Occupancy {
 public:
  explicit Occupancy(std::size_t steps) : leaves_(steps), spanning_(2 * steps), starting_(2 * steps) {}

  /// Returns an offset at which `bytes` are free at every step from `first` to `last`. The offset is the
  /// lowest possible, unless the searches have overrun their budget, which keeps their total time linear in
  /// their number. In that case only the bottom of the arena, the neighbourhood of the last gap that was hard
  /// to find, and the top are searched.
  [[nodiscard]] std::size_t find_gap(std::size_t first, std::size_t last, std::size_t bytes);
  void take(std::size_t first, std::size_t last, std::size_t offset, std::size_t bytes);

 private:
  struct Range {
    std::size_t begin;
    std::size_t end;
  };
  /// The ranges are sorted, and no two of them touch.
  using Ranges = std::vector<Range>;

  using Obstacles = std::vector<const Ranges*>;

  /// The search budget counts look-ups. This initial budget packs a few thousand buffers exactly.
  static constexpr std::int64_t kFirstAllowance = std::int64_t{1} << 22;

  static void add(Ranges& ranges, Range range);
  /// Returns an offset below `offset`, with only a few ranges of each obstacle in between.
  static std::size_t shortly_below(const Obstacles& obstacles, std::size_t offset);
  /// Returns the first fit from `offset` upwards, if `passes` passes over the obstacles find it.
  std::optional<std::size_t> first_fit(const Obstacles& obstacles, std::size_t offset, std::size_t bytes,
                                       std::size_t passes);

  std::size_t leaves_;
  /// For each tree node, `spanning_` holds the bytes of the buffers that are live through all its steps but
  /// not all its parent's, and `starting_` holds those of the buffers that start at one of its steps.
  std::vector<Ranges> spanning_;
  std::vector<Ranges> starting_;
  std::int64_t allowance_ = kFirstAllowance;
  std::size_t last_hard_gap_ = 0;
};

}  // namespace sluice::detail
