#include "io/csv/values.h"

#include <algorithm>

#include "io/csv/numbers.h"
#include "ops/core/checks.h"

namespace sluice::detail::csv {
namespace {

/// Returns whether the line starts with # and cannot be a row. In a single text column, it always can.
bool is_comment(const Row& row, const Layout& layout) {
  if (layout.width == 1 && row.used() == 1 && starts_comment(row)) {
    require(layout.starts_with_numbers, "line {}: this may be a comment or a row; set CsvOptions::comments",
            row.line);
    return true;
  }
  const std::string& first = row.cells[0];
  if (row.is_quoted || !first.starts_with('#') || row.cells.size() >= layout.width) return false;
  return row.cells.size() == 1 || (starts_comment(row) && std::ranges::none_of(row.cells, is_number));
}

/// Returns whether a row with no text could be a row of missing values. Spreadsheets write such a row of a
/// single column as a blank line.
bool could_be_missing(const Row& row, const Layout& layout, const io::CsvOptions& options) {
  return row.cells.size() >= layout.width && (!row.is_blank() || options.missing.has_value());
}

[[noreturn]] void refuse_empty(const Row& row) {
  throw Error(fmt::format(
      "line {}: this may be a blank row or a row of missing values; set CsvOptions::keep_empty_rows",
      row.line));
}

}  // namespace

void read_values(RowReader& reader, const Layout& layout, const io::CsvOptions& options,
                 const std::function<void(const Row&)>& add) {
  bool is_first = !layout.header.has_value();
  std::vector<Row> empty;  // the empty rows since the last row of values
  const auto add_empty = [&](bool values_follow) {
    for (const Row& row : empty) {
      if (row.is_blank() && (is_first || !values_follow)) continue;
      const bool is_clear = options.missing.has_value() && values_follow && !row.is_blank();
      if (!options.keep_empty_rows.has_value() && !is_clear) refuse_empty(row);
      add(row);
    }
    empty.clear();
  };
  for (Row row; reader.next(row, layout.delimiter);) {
    if (row.used() == 0) {
      if (options.keep_empty_rows != false && could_be_missing(row, layout, options)) empty.push_back(row);
      continue;
    }
    if (!options.comments.has_value() && is_comment(row, layout)) continue;
    add_empty(true);
    const std::size_t cells =
        row.cells.size() < layout.width ? row.cells.size() : std::max(row.used(), layout.width);
    if (cells != layout.width) {
      std::string_view hint = cells < layout.width && reader.at_end() ? "; the file may be cut off" : "";
      if (is_first) hint = "; if it is a title, set CsvOptions::skip_lines";
      if (row.cells[0].starts_with('#')) hint = "; if it is a comment, set CsvOptions::comments";
      throw Error(fmt::format("line {}: the table has {} columns, but this row has {}{}", row.line,
                              layout.width, cells, hint));
    }
    add(row);
    is_first = false;
  }
  add_empty(false);
}

}  // namespace sluice::detail::csv
