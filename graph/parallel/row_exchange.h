#pragma once

#include <sluice/parallel/communicator.h>

#include <vector>

#include "ops/optimizer/row_sparse.h"

namespace sluice::detail {

/// Sums each array over the ranks, by gathering the entries of all. A collective needs equal sizes, so the
/// ranks first wait for each other's numbers of entries, and pad to the largest. A graph that is traced once
/// cannot ask at every run, so there the numbers must be equal.
std::vector<RowSparse> all_gather_rows(std::vector<RowSparse> arrays, const parallel::Communicator& world);

}  // namespace sluice::detail
