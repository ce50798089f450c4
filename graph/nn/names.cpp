#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/nn/module.h"

namespace sluice::detail {
namespace {

/// Returns the fewest insertions, deletions and replacements that turn `from` into `to`.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t best =
          std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

void throw_unknown_name(std::string_view kind, std::string_view name, std::vector<std::string> known) {
  constexpr std::size_t kMostShown = 4;
  if (known.empty()) throw Error(fmt::format("there is no {} called {:?}, nor any other", kind, name));
  // A name that lacks only its path ranks as close as a name with one wrong letter.
  const std::string tail = fmt::format(".{}", name);
  std::ranges::stable_sort(known, {}, [&](const std::string& each) {
    return each.ends_with(tail) ? std::size_t{1} : edit_distance(name, each);
  });
  known.resize(std::min(known.size(), kMostShown));
  throw Error(
      fmt::format("there is no {} called {:?}; the nearest are {:?}", kind, name, fmt::join(known, ", ")));
}

}  // namespace sluice::detail
