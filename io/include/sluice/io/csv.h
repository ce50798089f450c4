// Reads tables from text files that are delimited by commas, tabs or semicolons. See docs/data.md.
//
//   const io::Table table = io::read_csv("iris.csv");
//   const Array features = table.columns({"petal length", "petal width"});
//   const Array labels = table.categories("species").labels;
#pragma once

#include <sluice/ops/creation.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::io {

/// Unset options are inferred from the file. If the file is ambiguous, the error names the option to set.
struct CsvOptions {
  /// A comma, a tab, a semicolon and `|` are detected automatically. A space stands for any run of spaces.
  /// Detection uses the first 100 rows, or Excel's `sep=;` line.
  std::optional<char> delimiter{};
  /// The decimal mark is '.' or ','. The other of the two may be the thousands separator. By default it is
  /// the one that the column's other cells show, or else the other columns. If none does, it is a comma with
  /// semicolons and a point otherwise. But `1.234` with semicolons, or `1,234` without, is then an error, as
  /// is one word above rows such as `1,5`.
  std::optional<char> decimal_mark{};
  /// Says whether a row of column names precedes the values. By default, a row of words above columns of
  /// numbers is the header, and so is the first row of a table that is all text. These first rows are errors:
  /// words mixed with numbers, `0,1,2` above fractions, consecutive years, and a name that recurs below, even
  /// with other digits, or shares an extension such as `.png`.
  std::optional<bool> header{};
  /// This many lines at the top are skipped, whatever they hold. Set it if two rows could each be the header,
  /// if the header has another width than the rows, or if a first row such as `ann,,` could be a title.
  int skip_lines = 0;
  /// This number replaces a cell that is empty or says NA, N/A, #N/A, null, None or ?. If the option is
  /// unset, such a cell is an error.
  std::optional<double> missing{};
  /// Says whether a line of empty cells, such as `,,`, is a row of missing values, as pandas writes one, and
  /// not a spreadsheet's blank row. By default, it is a row if `missing` is set and values follow it. With
  /// `missing` set, a blank line inside a single column needs this option too.
  std::optional<bool> keep_empty_rows{};
  /// Says whether every line that starts with # is a comment. By default, only one that cannot be a row is.
  /// In a single column of text, such a line needs this option.
  std::optional<bool> comments{};
};

/// Holds a categorical column, encoded as integer labels.
struct Categories {
  /// The labels are int64, with shape (rows).
  Array labels{};
  /// Holds the class name of each label.
  std::vector<std::string> classes{};
};

/// A table keeps its cells as text until their column is requested as numbers. An error names the file, the
/// line and the column. Copies share the cells, and any number of threads may read them.
class Table {
 public:
  /// Returns the number of rows, without the header.
  [[nodiscard]] std::int64_t rows() const;
  /// Returns the column names. An unnamed column is named by its position: "0", "1" and so on.
  [[nodiscard]] const std::vector<std::string>& names() const;

  /// Returns the column as (rows), with true and false as 1 and 0. Throws at a cell that is not a number, or
  /// that the dtype cannot hold.
  [[nodiscard]] Array column(std::string_view name, const ArrayOptions& options = {}) const;
  /// Returns several columns with shape (rows, columns), converted as by `column`.
  [[nodiscard]] Array columns(const std::vector<std::string>& names, const ArrayOptions& options = {}) const;
  /// Returns all columns with shape (rows, columns), converted as by `column`.
  [[nodiscard]] Array to_array(const ArrayOptions& options = {}) const;

  /// Returns the cells as written, without their quotes or the spaces outside the quotes.
  [[nodiscard]] std::vector<std::string> text(std::string_view name) const;
  /// Labels the column's distinct strings 0, 1, 2 and so on, in byte order. If `classes` is given, such as
  /// the training table's, the labels follow that list instead, and any other string is an error.
  [[nodiscard]] Categories categories(std::string_view name, const std::vector<std::string>& classes = {},
                                      Device device = default_device()) const;

 private:
  friend Table read_csv(const std::filesystem::path& path, const CsvOptions& options);
  struct State;
  explicit Table(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Reads a UTF-8 file into memory. Blank lines, comments and titles are skipped. Throws, naming the line, if
/// a row has too few or too many cells, a quote is not closed, or it is ambiguous whether a line is a row.
///
/// It accepts any system's line ends, a byte-order mark, spaces around cells, a header after NumPy's `# `,
/// and quotes, which may hold delimiters, line ends and `""`. Numbers may be written `1.5`, `1,5`, `1e3`,
/// `1,234.5`, `1.234,5`, `1 234`, `1'234`, `nan`, `inf`, `true` or `false`.
Table read_csv(const std::filesystem::path& path, const CsvOptions& options = {});

}  // namespace sluice::io
