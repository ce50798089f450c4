// Describes collective operations, independently of their transport.
#pragma once

#include <sluice/dtype.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sluice::detail {

enum class Combine : std::uint8_t { sum, max, min };
/// Selects the ranks that take part: every rank of the job, or the ranks of one process.
enum class RankScope : std::uint8_t { all, process };

/// Describes one collective call. The ranks compare their descriptions before the host sees any result.
struct Collective {
  /// `end` is a barrier that matches only the end of the other ranks' work.
  enum class Kind : std::uint8_t { all_reduce, broadcast, reduce_scatter, all_gather, barrier, end };

  Kind kind = Kind::barrier;
  DType dtype = DType::float32;
  Combine combine = Combine::sum;
  RankScope among = RankScope::all;
  bool on_gpu = false;
  int root = 0;
  /// Gives the number of elements that each rank contributes.
  std::int64_t count = 0;
  /// Identifies a store's buffer, and is otherwise 0. It is positive if the data goes through the servers.
  std::int64_t key = 0;

  [[nodiscard]] std::size_t bytes() const;
  /// Returns whether this is a maximum or minimum of floats. 16-bit floats have been widened by this point.
  [[nodiscard]] bool compares_floats() const {
    return combine != Combine::sum && (dtype == DType::float32 || dtype == DType::float64);
  }
  friend bool operator==(const Collective&, const Collective&) = default;
};

const char* name_of(Collective::Kind kind);
/// Returns text such as "all_reduce (sum) of 10 float32".
std::string to_string(const Collective& collective);

/// Combines `values[i]` into `total[i]`. In either order, a NaN wins and -0 is less than +0.
void combine_into(DType dtype, Combine combine, void* total, const void* values, std::int64_t count);

/// Indexes one of the most common items in a list, and the first item that differs from it.
struct Disagreement {
  std::size_t usual;
  std::size_t odd;
};
template <typename T>
Disagreement find_disagreement(const std::vector<T>& items) {
  const auto usual =
      std::ranges::max_element(items, {}, [&](const T& item) { return std::ranges::count(items, item); });
  const auto odd = std::ranges::find_if(items, [&](const T& item) { return item != *usual; });
  return {.usual = static_cast<std::size_t>(usual - items.begin()),
          .odd = static_cast<std::size_t>(odd - items.begin())};
}
template <typename T>
bool all_equal(const std::vector<T>& items) {
  return std::ranges::all_of(items, [&](const T& item) { return item == items.front(); });
}

}  // namespace sluice::detail
