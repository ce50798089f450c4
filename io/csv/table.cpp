#include <fmt/ranges.h>
#include <sluice/io/csv.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "io/csv/numbers.h"
#include "io/csv/values.h"
#include "io/file.h"
#include "ops/core/checks.h"

namespace sluice::io {
namespace {

namespace csv = detail::csv;
using detail::require;

/// Truncates a cell for an error message.
std::string_view shortened(std::string_view cell) { return cell.substr(0, 60); }

struct Column {
  /// Holds the text of all the cells, concatenated.
  std::string text;
  std::vector<std::size_t> ends;
  /// The decimal mark comes from the first cell that shows one unambiguously.
  std::optional<char> decimal_mark;

  void add(std::string_view cell) {
    if (!decimal_mark) decimal_mark = csv::inferred_decimal_mark(cell);
    ends.push_back(text.append(cell).size());
  }
  std::string_view operator[](std::size_t row) const {
    const std::size_t begin = row == 0 ? 0 : ends[row - 1];
    return std::string_view(text).substr(begin, ends[row] - begin);
  }
};

/// Returns nullopt if the dtype cannot hold the number. A floating-point dtype may round it.
template <typename T>
std::optional<T> converted(const csv::Number& number, DType dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    const double limit = dtype == DType::float16 ? 65520 : std::numeric_limits<T>::max() * (1 + 0x1p-25);
    if (std::isfinite(number.value) && std::abs(number.value) >= limit) return std::nullopt;
    return static_cast<T>(number.value);
  } else {
    const bool exact = number.value == std::trunc(number.value) && std::abs(number.value) <= 0x1p53;
    if (!number.whole && !exact) return std::nullopt;
    const std::int64_t whole = number.whole ? *number.whole : static_cast<std::int64_t>(number.value);
    const bool fits = std::in_range<T>(whole) && (dtype != DType::boolean || whole <= 1);
    return fits ? std::optional(static_cast<T>(whole)) : std::nullopt;
  }
}

}  // namespace

struct Table::State {
  State(const std::filesystem::path& file, const CsvOptions& given) : path(file), options(given) {
    const std::string contents = detail::read_text(file);
    detail::with_error_context(path.string(),
                               [&] { read(csv::RowReader(contents, options.comments.value_or(false))); });
  }

  void read(csv::RowReader reader) {
    const csv::Layout layout = csv::read_layout(reader, options);
    delimiter = layout.delimiter;
    std::vector<Column> all(layout.width);
    csv::read_values(reader, layout, options, [&](const csv::Row& row) {
      lines.push_back(row.line);
      for (std::size_t i = 0; i < all.size(); ++i) all[i].add(row.cells[i]);
    });
    std::set<char> marks;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::string name = layout.header ? layout.header->cells[i] : "";
      if (name.empty() && all[i].text.empty() && (columns.empty() || layout.header)) continue;  // a margin
      if (all[i].decimal_mark) marks.insert(*all[i].decimal_mark);
      names.push_back(name.empty() ? std::to_string(names.size()) : name);
      positions.emplace(names.back(), columns.size());
      columns.push_back(std::move(all[i]));
    }
    if (marks.size() == 1) decimal_mark = *marks.begin();
  }

  [[nodiscard]] std::size_t find(std::string_view name) const {
    const std::size_t count = positions.count(name);
    if (count == 1) return positions.find(name)->second;
    if (count > 1) detail::throw_file_error(path, fmt::format("{} columns are named {:?}", count, name));
    const std::span shown = std::span(names).first(std::min<std::size_t>(names.size(), 12));
    detail::throw_file_error(
        path, fmt::format("no column is named {:?}; there are {:?}{}", name, fmt::join(shown, ", "),
                          shown.size() < names.size() ? ", ..." : ""));
  }

  [[noreturn]] void refuse(std::size_t row, std::size_t column, std::string_view cause) const {
    detail::throw_file_error(path, fmt::format("line {}, column {:?}: {:?} {}", lines[row], names[column],
                                               shortened(columns[column][row]), cause));
  }

  [[nodiscard]] csv::Number number(std::size_t row, std::size_t column) const {
    const std::string_view cell = columns[column][row];
    std::optional<char> known = options.decimal_mark ? options.decimal_mark : columns[column].decimal_mark;
    if (!known) known = decimal_mark;
    // If no cell shows the decimal mark, a cell such as 1.234 is accepted only if its mark is the usual one
    // for the delimiter.
    const char mark = known.value_or(delimiter == ';' ? ',' : '.');
    const char other = mark == '.' ? ',' : '.';
    if (const std::optional<csv::Number> number = csv::parse_number(cell, mark)) {
      if (known || cell.find(other) == std::string_view::npos) return *number;
      refuse(row, column, "may have a decimal mark or a mark of thousands; set CsvOptions::decimal_mark");
    }
    if (csv::is_missing(cell)) {
      if (options.missing) return {.value = *options.missing};
      refuse(row, column, "is a missing value; fill it in, or set CsvOptions::missing");
    }
    if (csv::is_number(cell))
      refuse(row, column, fmt::format("does not go with the column's decimal mark, which is '{}'", mark));
    refuse(row, column, "is not a number");
  }

  template <typename T>
  [[nodiscard]] Array numbers_as(const std::vector<std::size_t>& chosen, const Shape& shape,
                                 const ArrayOptions& wanted) const {
    std::vector<T> values;
    values.reserve(lines.size() * chosen.size());
    for (std::size_t row = 0; row < lines.size(); ++row) {
      for (const std::size_t column : chosen) {
        const std::optional<T> value = converted<T>(number(row, column), wanted.dtype);
        if (!value) refuse(row, column, "cannot be held by " + to_string(wanted.dtype));
        values.push_back(*value);
      }
    }
    return astype(array(values, shape, wanted.device), wanted.dtype);
  }

  [[nodiscard]] Array numbers(const std::vector<std::size_t>& chosen, const Shape& shape,
                              const ArrayOptions& wanted) const {
    if (wanted.dtype == DType::float64) return numbers_as<double>(chosen, shape, wanted);
    if (is_floating(wanted.dtype)) return numbers_as<float>(chosen, shape, wanted);
    if (wanted.dtype == DType::int64) return numbers_as<std::int64_t>(chosen, shape, wanted);
    if (wanted.dtype == DType::int32) return numbers_as<std::int32_t>(chosen, shape, wanted);
    return numbers_as<std::uint8_t>(chosen, shape, wanted);
  }

  std::filesystem::path path;
  CsvOptions options;
  char delimiter = ',';
  /// The table has a decimal mark if all the columns that show one agree.
  std::optional<char> decimal_mark;
  std::vector<std::string> names;
  std::multimap<std::string, std::size_t, std::less<>> positions;
  std::vector<Column> columns;
  /// Holds the line number on which each row starts.
  std::vector<std::size_t> lines;
};

std::int64_t Table::rows() const { return std::ssize(state_->lines); }
const std::vector<std::string>& Table::names() const { return state_->names; }

Array Table::column(std::string_view name, const ArrayOptions& options) const {
  return state_->numbers({state_->find(name)}, {rows()}, options);
}

Array Table::columns(const std::vector<std::string>& names, const ArrayOptions& options) const {
  std::vector<std::size_t> chosen;
  for (const std::string& name : names) chosen.push_back(state_->find(name));
  return state_->numbers(chosen, {rows(), std::ssize(chosen)}, options);
}

Array Table::to_array(const ArrayOptions& options) const {
  std::vector<std::size_t> all;
  while (all.size() < names().size()) all.push_back(all.size());
  return state_->numbers(all, {rows(), std::ssize(all)}, options);
}

std::vector<std::string> Table::text(std::string_view name) const {
  const Column& column = state_->columns[state_->find(name)];
  std::vector<std::string> cells;
  for (std::size_t row = 0; row < column.ends.size(); ++row) cells.emplace_back(column[row]);
  return cells;
}

Categories Table::categories(std::string_view name, const std::vector<std::string>& classes,
                             Device device) const {
  const std::vector<std::string> cells = text(name);
  Categories found{.classes = classes};
  if (classes.empty()) {
    const std::set<std::string> different(cells.begin(), cells.end());
    found.classes.assign(different.upper_bound(""), different.end());
  }
  std::map<std::string_view, std::int64_t> label_of;
  for (std::size_t label = 0; label < found.classes.size(); ++label)
    label_of.emplace(found.classes[label], label);
  std::vector<std::int64_t> labels;
  for (const std::string& cell : cells) {
    const auto known = label_of.find(cell);
    if (known == label_of.end()) {
      state_->refuse(labels.size(), state_->find(name),
                     fmt::format("is not one of the {} classes", found.classes.size()));
    }
    labels.push_back(known->second);
  }
  found.labels = array(labels, {rows()}, device);
  return found;
}

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  const char mark = options.decimal_mark.value_or('.');
  require(mark == '.' || mark == ',', "read_csv: decimal_mark must be '.' or ',', but is {:?}", mark);
  const char delimiter = options.delimiter.value_or(',');
  require(delimiter != '"' && delimiter != '\n' && delimiter != '\r',
          "read_csv: the delimiter cannot be {:?}", delimiter);
  require(options.skip_lines >= 0, "read_csv: skip_lines must be 0 or more, but is {}", options.skip_lines);
  return Table(std::make_shared<Table::State>(path, options));
}

}  // namespace sluice::io
