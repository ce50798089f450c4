#include "tools/table_flags.h"

#include <fmt/format.h>

#include <sstream>

#include "train/flags/words.h"

namespace sluice::tools {
namespace {

std::optional<char> character_of(const char* flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (text == "tab") return '\t';
  if (text.size() == 1) return text[0];
  throw Error(fmt::format("--{} takes one character, not '{}'", flag, text));
}

}  // namespace

io::Table TableFlags::read(const std::filesystem::path& path) const {
  io::CsvOptions options{.delimiter = character_of("delimiter", delimiter),
                         .decimal_mark = character_of("decimal-mark", decimal_mark),
                         .skip_lines = skip_lines};
  if (header.has_value()) options.header = *header == 1;
  if (keep_empty_rows.has_value()) options.keep_empty_rows = *keep_empty_rows == 1;
  if (comments.has_value()) options.comments = *comments == 1;
  if (!missing.empty()) {
    options.missing = training::number_from<double>(missing);
    if (!options.missing.has_value()) throw Error("--missing takes a number or nan, not '" + missing + "'");
  }
  return io::read_csv(path, options);
}

Array TableFlags::read_array(const std::filesystem::path& path, DType dtype) const try {
  const ArrayOptions options{.dtype = dtype, .device = cpu()};
  if (columns.empty()) return read(path).to_array(options);
  std::vector<std::string> names;
  std::istringstream list(columns);
  for (std::string name; std::getline(list >> std::ws, name, ',');) names.push_back(name);
  return read(path).columns(names, options);
} catch (const Error& error) {
  const std::string message = error.what();
  throw Error(message.ends_with("is not a number") ? message + "; --columns can leave it out" : message);
}

void add_flags(Flags& flags, TableFlags& table) {
  flags.heading("CSV, where the file leaves it open");
  flags.add_optional("header", table.header, {.min = 0, .max = 1}, "1: a row of names is above the values");
  flags.add_text("delimiter", table.delimiter, "One character, or tab");
  flags.add_text("decimal-mark", table.decimal_mark, "A point or a comma");
  flags.add_number("skip-lines", table.skip_lines, {.min = 0}, "Lines at the top to leave out");
  flags.add_text("missing", table.missing, "The number for an empty cell, or nan");
  flags.add_optional("keep-empty-rows", table.keep_empty_rows, {.min = 0, .max = 1},
                     "1: a line of empty cells is a row of missing values");
  flags.add_optional("comments", table.comments, {.min = 0, .max = 1},
                     "1: lines that start with # are comments");
  flags.add_text_list("columns", table.columns, "The names of the columns to take, or their numbers from 0");
}

}  // namespace sluice::tools
