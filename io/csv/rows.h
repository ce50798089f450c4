// Splits the text of a CSV file into rows of cells.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::detail::csv {

struct Row {
  /// The row starts on this line, counted from 1.
  std::size_t line = 0;
  std::vector<std::string> cells;
  /// Says whether the first cell is quoted.
  bool is_quoted = false;

  /// Returns the number of cells up to and including the last non-empty one.
  [[nodiscard]] std::size_t used() const;
  /// Returns the number of non-empty cells.
  [[nodiscard]] std::size_t filled() const;
  /// Returns whether the row has no text, no delimiter and no quotes.
  [[nodiscard]] bool is_blank() const { return cells.size() == 1 && cells[0].empty() && !is_quoted; }
};

class RowReader {
 public:
  /// With `skips_comments`, the reader skips every line that starts with #.
  RowReader(std::string_view text, bool skips_comments) : rest_(text), skips_comments_(skips_comments) {}

  /// Consumes the next line and returns it unparsed.
  std::string_view skip_line();
  /// Reads the next row, which may be blank, and returns whether there was one. Throws if a quote is not
  /// closed.
  bool next(Row& row, char delimiter);
  [[nodiscard]] bool at_end() const { return rest_.empty(); }

 private:
  void skip_blanks(char delimiter);
  void read_quoted(std::string& cell);
  void read_cell(std::string& cell, char delimiter);

  std::string_view rest_;
  bool skips_comments_;
  std::size_t line_ = 1;
};

}  // namespace sluice::detail::csv
