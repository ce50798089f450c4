#include "graph/parallel/row_exchange.h"

#include <sluice/ops/creation.h>

#include <array>

#include "ops/core/recorder.h"

namespace sluice::detail {

std::vector<RowSparse> all_gather_rows(std::vector<RowSparse> arrays, const parallel::Communicator& world) {
  if (world.size() == 1 || arrays.empty()) return arrays;
  std::vector<std::int64_t> counts;
  for (const RowSparse& each : arrays) counts.push_back(each.rows.size());
  if (active_recorder() == nullptr || active_recorder()->executes_immediately) {
    const RecordingScope at_once(nullptr);
    counts = parallel::all_reduce(array(counts, {std::ssize(counts)}, cpu()), world, parallel::Reduce::max)
                 .to_vector<std::int64_t>();
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (counts[i] == 0) continue;
    RowSparse& own = arrays[i];
    if (const std::int64_t missing = counts[i] - own.rows.size(); missing > 0)
      own = concatenate_rows(std::array{own, padding_rows(own.values, missing)});
    own = {.rows = parallel::all_gather(own.rows, world), .values = parallel::all_gather(own.values, world)};
  }
  return arrays;
}

}  // namespace sluice::detail
