#include "io/csv/layout.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "io/csv/numbers.h"
#include "ops/core/checks.h"

namespace sluice::detail::csv {
namespace {

/// The layout is inferred from this many rows.
constexpr std::size_t kSampleRows = 100;

/// Returns whether the cell could name a numeric column. A cell that starts with a digit may be a mistyped
/// number, and one such as #DIV/0! is a formula that failed.
bool could_be_name(std::string_view cell) {
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0 || letter >= 0x80; };
  const bool is_fault = cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'));
  return std::ranges::any_of(cell, is_letter) && std::isdigit(static_cast<unsigned char>(cell[0])) == 0 &&
         !is_fault && !is_number(cell) && !is_missing(cell);
}

/// Returns whether two strings differ only in their digits, as dates and ids do, or share a file extension.
bool are_alike(std::string a, std::string b) {
  for (std::string* text : {&a, &b})
    std::ranges::replace_if(*text, [](unsigned char letter) { return std::isdigit(letter) != 0; }, '0');
  const std::size_t dot = a.rfind('.');
  return !a.empty() &&
         (a == b || (dot != std::string::npos && dot + 1 < a.size() && b.ends_with(a.substr(dot))));
}

/// Returns the first `kSampleRows` non-empty rows.
std::vector<Row> first_rows(RowReader reader, char delimiter) {
  std::vector<Row> rows;
  try {
    for (Row row; rows.size() < kSampleRows && reader.next(row, delimiter);) {
      if (row.used() > 0) rows.push_back(row);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if this is the delimiter, the fault is met again
  }
  return rows;
}

/// Returns the commonest cell count among the rows with a number, or else among all. Ties go to the larger.
std::size_t usual_size(std::span<const Row> rows) {
  std::map<std::size_t, std::pair<int, int>> votes;
  for (const Row& row : rows) {
    if (starts_comment(row)) continue;
    auto& [with_number, all] = votes[row.cells.size()];
    with_number += std::ranges::any_of(row.cells, is_number) ? 1 : 0;
    ++all;
  }
  const auto best = std::max_element(votes.rbegin(), votes.rend(),
                                     [](const auto& a, const auto& b) { return a.second < b.second; });
  return best == votes.rend() ? 1 : best->first;
}

/// Returns the delimiter that splits most rows and yields the most numbers. A comma is tried last, as it also
/// occurs in numbers and in prose.
char find_delimiter(const RowReader& reader, const io::CsvOptions& options) {
  char best = '\0';  // no text holds a NUL, so the default gives one column
  std::pair<std::size_t, std::size_t> best_score;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    const std::vector<Row> rows = first_rows(reader, delimiter);
    if (rows.empty()) return delimiter;
    std::size_t numbers = 0;
    std::size_t parted = 0;
    for (const Row& row : rows) {
      if (row.cells.size() == 1) continue;
      ++parted;
      numbers += static_cast<std::size_t>(std::ranges::count_if(row.cells, is_number));
    }
    const bool is_mark = delimiter == options.decimal_mark;
    if (parted == 0 || (usual_size(rows) == 1 && 2 * parted < rows.size())) continue;
    if (is_mark && (best != '\0' || usual_size(rows) <= 2)) continue;
    const std::pair score(numbers, numbers == 0 ? parted : 0);
    if (score > best_score) std::tie(best, best_score) = std::pair(delimiter, score);
  }
  return best;
}

/// Classifies the first rows as titles, header or values, by comparing them with the later rows.
class RowClassifier {
 public:
  RowClassifier(std::vector<Row> rows, const io::CsvOptions& options)
      : rows_(std::move(rows)),
        wanted_(options.header),
        expects_missing_(options.missing.has_value()),
        has_comments_(options.comments != false) {
    const std::size_t size = usual_size(rows_);
    for (const Row& row : rows_) {
      if (row.cells.size() == size) width_ = std::max(width_, row.used());
    }
    std::vector<const Row*> later;
    for (const Row& row : std::span(rows_).subspan(rows_.size() / 2)) {
      if (is_full(row, 0)) later.push_back(&row);
    }
    numeric_.resize(width_);
    for (std::size_t column = 0; column < width_; ++column) {
      int numbers = 0;
      int texts = 0;
      for (const Row* row : later) {
        if (!is_missing(row->cells[column])) ++(is_number(row->cells[column]) ? numbers : texts);
      }
      // In a short file the later half may still hold headings.
      numeric_[column] = numbers > texts || (numbers > 0 && later.size() < 8);
      const auto has_cell = [&](const Row& row) {
        return row.cells.size() == size && !row.cells[column].empty();
      };
      columns_in_use_ += std::ranges::any_of(rows_, has_cell) ? 1 : 0;
    }
  }

  /// Returns the number of rows above the values.
  std::size_t find(Layout& layout) const {
    layout.width = width_;
    layout.starts_with_numbers = width_ > 0 && numeric_[0];
    std::size_t first = 0;
    while (first < rows_.size() && !is_table_row(first)) ++first;
    require(first < rows_.size(), "line {}: no row from here on has cells under most columns", rows_[0].line);
    if (wanted_ ? !*wanted_ : !is_header(first)) return values_start(first, layout.delimiter);
    for (const Row& above : std::span(rows_).first(first)) {
      require(is_title_above(above, rows_[first]),
              "line {}: this may be a title, or the table may start here and not at line {}; if it is a "
              "title, set "
              "CsvOptions::skip_lines",
              above.line, rows_[first].line);
    }
    layout.header = rows_[first];
    if (is_comment(rows_[first])) layout.header->cells[0].erase(0, 2);  // NumPy writes "# " first
    return first + 1;
  }

 private:
  [[nodiscard]] bool is_comment(const Row& row) const { return has_comments_ && starts_comment(row); }
  [[nodiscard]] bool has_numbers() const { return std::ranges::count(numeric_, true) > 0; }

  [[nodiscard]] bool is_full(const Row& row, std::size_t least_filled) const {
    return row.cells.size() >= width_ && row.used() <= width_ && row.filled() >= least_filled;
  }

  /// Returns whether the row is not a title. A title has too few or too many cells, or is padded out.
  [[nodiscard]] bool is_table_row(std::size_t index) const {
    const Row& row = rows_[index];
    const bool names_follow = index + 1 < rows_.size() && is_names(rows_[index + 1]);
    if (is_comment(row)) return width_ > 1 && wanted_ != false && is_names(row) && !names_follow;
    if (columns_in_use_ == 1 && names_follow && count(row).numbers == 0 && is_set_apart(index)) return false;
    const bool lacks_first_name = row.cells[0].empty() && row.filled() + 1 == width_;
    return is_full(row, lacks_first_name ? 0 : (columns_in_use_ / 2) + 1);
  }

  /// Returns whether a blank line follows this row, and none follows the next.
  [[nodiscard]] bool is_set_apart(std::size_t index) const {
    const auto has_gap = [&](std::size_t at) {
      return at + 1 < rows_.size() && rows_[at + 1].line > rows_[at].line + 1;
    };
    return has_gap(index) && !has_gap(index + 1);
  }

  struct Counts {
    std::size_t numbers = 0;
    std::size_t words = 0;
  };

  /// Counts the numbers and the words that a row has in the numeric columns.
  [[nodiscard]] Counts count(const Row& row) const {
    Counts counts;
    for (std::size_t column = 0; column < std::min(width_, row.cells.size()); ++column) {
      const std::string& cell = row.cells[column];
      if (!numeric_[column] || is_missing(cell)) continue;
      if (is_number(cell)) {
        ++counts.numbers;
      } else if (could_be_name(cell)) {
        ++counts.words;
      }
    }
    return counts;
  }

  [[nodiscard]] bool is_names(const Row& row) const {
    const Counts counts = count(row);
    return is_full(row, (columns_in_use_ / 2) + 1) && counts.words > 0 && counts.numbers == 0;
  }

  /// Returns whether the cells from `start` are 0, 1, 2 and so on, like pandas' default column names.
  [[nodiscard]] bool counts_up(const Row& row, std::size_t start) const {
    for (std::size_t column = start; column < width_; ++column) {
      if (row.cells[column] != std::to_string(column - start)) return false;
    }
    return width_ > start + 1;
  }

  /// Returns whether the row's numbers are two or more consecutive years.
  [[nodiscard]] bool has_years(const Row& row) const {
    constexpr int kFirst = 1800;
    constexpr int kLast = 2200;
    int years = 0;
    int before = 0;
    for (std::size_t column = 0; column < std::min(width_, row.cells.size()); ++column) {
      if (!numeric_[column]) continue;
      const std::string& cell = row.cells[column];
      const int year =
          cell.size() == 4 && cell.find_first_not_of("0123456789") == std::string::npos ? std::stoi(cell) : 0;
      if (year < kFirst || year > kLast || (years++ > 0 && year != before + 1)) return false;
      before = year;
    }
    return years > 1;
  }

  /// Describes a later cell that resembles one of the cells that make this row look like a header.
  [[nodiscard]] std::optional<std::string> find_likeness(std::size_t index) const {
    const Row& row = rows_[index];
    const bool is_all_text = !has_numbers();
    for (const Row& other : std::span(rows_).subspan(index + 1)) {
      for (std::size_t column = 0; column < std::min(width_, other.cells.size()); ++column) {
        const std::string& cell = row.cells[column];
        if ((is_all_text || (numeric_[column] && could_be_name(cell))) &&
            are_alike(cell, other.cells[column]))
          return fmt::format("line {} has {:?} under its {:?}", other.line, other.cells[column], cell);
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_header(std::size_t index) const {
    const Row& row = rows_[index];
    const Row* next = index + 1 < rows_.size() ? &rows_[index + 1] : nullptr;
    const auto undecided = [&](std::string_view cause) {
      return Error(fmt::format("line {}: this may be a header or values, as {}; set CsvOptions::header",
                               row.line, cause));
    };
    if (!has_numbers()) {
      if (const std::optional<std::string> likeness = find_likeness(index))
        throw undecided("all cells are text and " + *likeness);
      return true;
    }
    const Counts counts = count(row);
    if (counts.words > 0 && next != nullptr && is_names(*next)) {
      throw Error(fmt::format(
          "line {}: this or line {} may be the header; set CsvOptions::skip_lines or CsvOptions::header",
          row.line, next->line));
    }
    if (counts.words > 0 && counts.numbers > 0) throw undecided("it has both text and numbers above numbers");
    if (row.cells[0].empty() && counts_up(row, 1)) return true;
    const auto has_fraction = [](const std::string& cell) {
      return is_number(cell) && cell.find_first_of(".,") != std::string::npos;
    };
    if (counts_up(row, 0) && next != nullptr && std::ranges::any_of(next->cells, has_fraction)) {
      throw undecided("it counts 0, 1, 2 above fractions");
    }
    if (has_years(row) && next != nullptr && !has_years(*next))
      throw undecided("its numbers are years in a row");
    if (counts.words == 0) return false;
    if (const std::optional<std::string> likeness = find_likeness(index)) throw undecided(*likeness);
    return true;
  }

  /// Returns whether a row above the header can be neither the true header nor values.
  [[nodiscard]] bool is_title_above(const Row& row, const Row& header) const {
    const bool fits = is_full(row, 0);
    if (is_comment(row) && (!fits || has_numbers())) return true;
    if (is_names(header))
      return !std::ranges::all_of(row.cells, [](const std::string& cell) {
        return cell.empty() || is_number(cell);
      }) || (!fits && row.filled() == 1);
    return !fits && row.filled() == 1;
  }

  /// Returns the first row of values in a file with no header. Only a row that cannot be values counts as a
  /// title. Any other row is read, and is rejected if it does not fit.
  [[nodiscard]] std::size_t values_start(std::size_t first, char delimiter) const {
    for (std::size_t index = 0; index < first; ++index) {
      const Row& row = rows_[index];
      const bool fits = is_full(row, 0);
      if (is_comment(row) && (!fits || numeric_[0])) continue;
      if (count(row).numbers > 0 || (fits && wanted_.has_value())) return index;
      require(fits || row.filled() == 1,
              "line {}: this has {} cells and the rows below have {}; if it is a title, set "
              "CsvOptions::skip_lines",
              row.line, row.used(), width_);
      require(fits ? count(row).words > 0 && !expects_missing_ : numeric_[0] && !is_missing(row.cells[0]),
              "line {}: this may be a title, or a row that lacks some cells; set CsvOptions::skip_lines{}",
              row.line, fits ? " or CsvOptions::header" : " if it is a title");
    }
    if (first == 0 || wanted_ || is_comment(rows_[first - 1])) return first;
    const Row& above = rows_[first - 1];
    const auto could_be_fraction = [](const Row& row) {
      return row.cells.size() == 2 && std::ranges::all_of(row.cells, [](const std::string& cell) {
               return !cell.empty() && cell.find_first_not_of("-0123456789") == std::string::npos;
             });
    };
    require(delimiter != ',' || above.cells.size() > 1 ||
                !std::ranges::all_of(std::span(rows_).subspan(first), could_be_fraction),
            "line {}: this may be two numbers under a title, or one with a decimal comma under a name; set "
            "CsvOptions::header or CsvOptions::decimal_mark",
            rows_[first].line);
    return first;
  }

  std::vector<Row> rows_;
  std::optional<bool> wanted_;
  bool expects_missing_;
  bool has_comments_;
  std::size_t width_ = 0;
  std::size_t columns_in_use_ = 0;
  /// Says whether each column holds numbers.
  std::vector<bool> numeric_;
};

}  // namespace

Layout read_layout(RowReader& reader, const io::CsvOptions& options) {
  for (int i = 0; i < options.skip_lines && !reader.at_end(); ++i) reader.skip_line();
  std::optional<char> delimiter = options.delimiter;
  if (const std::string_view line = RowReader(reader).skip_line();
      line.size() == 5 && line.starts_with("sep=")) {
    delimiter = delimiter.value_or(reader.skip_line().back());  // Excel's delimiter hint
  }
  Layout layout{.delimiter = delimiter ? *delimiter : find_delimiter(reader, options)};
  std::vector<Row> rows = first_rows(reader, layout.delimiter);
  Row skipped;
  if (rows.empty()) {
    while (reader.next(skipped, layout.delimiter)) {  // throws if an unclosed quote is the cause
    }
    throw Error("there are no rows");
  }
  for (std::size_t above = RowClassifier(std::move(rows), options).find(layout); above > 0;) {
    reader.next(skipped, layout.delimiter);
    if (skipped.used() > 0) --above;
  }
  return layout;
}

bool starts_comment(const Row& row) {
  return !row.is_quoted && (row.cells[0] == "#" || row.cells[0].starts_with("# "));
}

}  // namespace sluice::detail::csv
