// Detects a CSV file's delimiter, and which of its first rows are titles, the header and values.
#pragma once

#include <sluice/io/csv.h>

#include "io/csv/rows.h"

namespace sluice::detail::csv {

struct Layout {
  char delimiter = ',';
  std::optional<Row> header{};
  /// A row has this many cells, not counting empty cells that pad it.
  std::size_t width = 0;
  /// Says whether the first column holds numbers.
  bool starts_with_numbers = false;
};

/// Detects the layout, and advances `reader` past the titles and the header. Throws, naming the line, if the
/// file is ambiguous.
Layout read_layout(RowReader& reader, const io::CsvOptions& options);

/// Returns whether the row starts with an unquoted # that stands alone.
bool starts_comment(const Row& row);

}  // namespace sluice::detail::csv
