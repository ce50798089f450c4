// Defines the operators that work on sorted values.
#include <sluice/ops.h>

#include <algorithm>
#include <bit>

#include "ops/core/apply.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice {
namespace {

using detail::composed;
using detail::require;

/// Compares as `sort` does, which takes NaN as larger than any number.
Array precedes(const Array& a, const Array& b) { return (a < b) | (isnan(b) & !isnan(a)); }

Array flat_for_unique(const Array& x) {
  require(detail::active_recorder() == nullptr,
          "the size of its result depends on values, so it cannot be part of a graph");
  return reshape(x, {x.size()});
}

/// Marks the first of each run of equal values in a sorted vector.
Array starts_a_run(const Array& sorted) {
  return concatenate({ones({std::min<std::int64_t>(sorted.size(), 1)}, {DType::boolean, sorted.device()}),
                      precedes(slice(sorted, 0, {.stop = -1}), slice(sorted, 0, {.start = 1}))});
}

Unique distinct(const Array& x) {
  const Array flat = flat_for_unique(x);
  const Array order = argsort(flat);
  if (x.size() == 0) return {copy(flat), order, copy(order), reshape(copy(order), x.shape())};
  const Array sorted = take(flat, order);
  const Array is_first = starts_a_run(sorted);
  const Array starts = arange(x.size(), {.device = x.device()})(is_first);
  const Array ends = pad(slice(starts, 0, {.start = 1}), {{0, 1}}, {.value = static_cast<double>(x.size())});
  return {.values = take(sorted, starts),
          .indices = take(order, starts),
          .counts = ends - starts,
          .inverse = reshape(put_along_axis(order, order, cumsum(is_first, 0) - 1, 0), x.shape())};
}

}  // namespace

Array searchsorted(const Array& sorted, const Array& values, const SearchOptions& options, Where where) {
  return composed("searchsorted", {sorted, values}, where, [&] {
    const auto rows_of = [](const Array& x) { return detail::axes_of(x.shape(), 0, x.rank() - 1); };
    require(sorted.rank() == 1 ||
                (sorted.rank() > 1 && values.rank() == sorted.rank() && rows_of(sorted) == rows_of(values)),
            "needs a sorted vector, or a sorted row for each row of the values, but got {} and {}",
            sorted.shape(), values.shape());
    const std::int64_t size = sorted.shape()[-1];
    // Each round decides one bit of the place, from the highest.
    Array place = zeros(values.shape(), {DType::int64, values.device()});
    for (auto bit = std::bit_floor(static_cast<std::uint64_t>(size)); bit > 0; bit /= 2) {
      const Array further = minimum(place + bit, size);
      const Array element =
          sorted.rank() == 1 ? take(sorted, further - 1) : take_along_axis(sorted, further - 1, -1);
      place = sluice::where(options.right ? !precedes(values, element) : precedes(element, values), further,
                            place);
    }
    return place;
  });
}

Array unique(const Array& x, Where where) {
  return composed("unique", {x}, where, [&] {
    const Array sorted = sort(flat_for_unique(x));
    return sorted(starts_a_run(sorted)).values();
  });
}

Unique unique_all(const Array& x, Where where) {
  return composed("unique_all", {x}, where, [&] { return distinct(x); });
}

}  // namespace sluice
