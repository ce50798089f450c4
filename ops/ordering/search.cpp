// Defines the operators that work on sorted values.
#include <sluice/ops.h>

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

Unique distinct(const Array& x) {
  require(detail::active_recorder() == nullptr,
          "the size of its result depends on values, so it cannot be part of a graph");
  const Array flat = reshape(x, {x.size()});
  const Array order = argsort(flat);
  if (x.size() == 0) return {copy(flat), order, copy(order), reshape(copy(order), x.shape())};
  const Array sorted = take(flat, order);
  const Array is_first =
      concatenate({ones({1}, {DType::boolean, x.device()}),
                   precedes(slice(sorted, 0, {.stop = -1}), slice(sorted, 0, {.start = 1}))});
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
    require(sorted.rank() == 1, "needs a sorted vector, but got {}", sorted.shape());
    const std::int64_t size = sorted.size();
    // Each round decides one bit of the place, from the highest.
    Array place = zeros(values.shape(), {DType::int64, values.device()});
    for (auto bit = std::bit_floor(static_cast<std::uint64_t>(size)); bit > 0; bit /= 2) {
      const Array further = minimum(place + bit, size);
      const Array element = take(sorted, further - 1);
      place = sluice::where(options.right ? !precedes(values, element) : precedes(element, values), further,
                            place);
    }
    return place;
  });
}

Array unique(const Array& x, Where where) {
  return composed("unique", {x}, where, [&] { return distinct(x).values; });
}

Unique unique_all(const Array& x, Where where) {
  return composed("unique_all", {x}, where, [&] { return distinct(x); });
}

}  // namespace sluice
