// Decides which of the lines below the header are rows of values.
#pragma once

#include <functional>

#include "io/csv/layout.h"

namespace sluice::detail::csv {

/// Calls `add` with each row, which has a cell for every column. Throws, naming the line, for a row of
/// another width, or for an ambiguous line that the options do not settle.
void read_values(RowReader& reader, const Layout& layout, const io::CsvOptions& options,
                 const std::function<void(const Row&)>& add);

}  // namespace sluice::detail::csv
