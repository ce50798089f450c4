#include "tools/image_list.h"

#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <iostream>
#include <optional>
#include <sstream>
#include <unordered_map>

#include "train/flags/words.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

template <typename T>
std::optional<T> to_number(std::string_view text) {
  const std::optional<T> value = training::number_from<T>(text);
  return value.has_value() && std::isfinite(*value) ? value : std::nullopt;
}

/// These characters may surround a field and a line.
constexpr std::string_view kAroundField = " \t\"";
constexpr std::string_view kAroundLine = " \t\",;";

/// Parses an id, labels and a path, separated by whichever delimiter follows the id. The path is the rest of
/// the line after the last number, so it may hold spaces and commas.
Entry parse_line(std::string_view line) {
  const std::size_t after_id = std::min(line.find_first_of(kAroundLine), line.size());
  const std::size_t mark = std::min(line.find_first_not_of(" \"", after_id), line.size());
  const bool marked = mark < line.size() && kAroundLine.find(line[mark]) != std::string_view::npos;
  const std::string_view separators = marked ? line.substr(mark, 1) : " \t";
  const auto field = [&] { return trim(line.substr(0, line.find_first_of(separators)), kAroundField); };
  const auto advance = [&] {
    const std::size_t end = line.find_first_of(separators);
    line = end == std::string_view::npos ? "" : trim(line.substr(end + 1), kAroundField);
  };

  const std::string_view digits = field().substr(0, field().find('.'));  // a spreadsheet may write 7.0
  const bool whole = trim(field().substr(digits.size()), ".0").empty();
  const auto id = whole ? to_number<std::uint64_t>(digits) : std::nullopt;
  if (!id) {
    throw Error("the id '" + std::string(field()) + "' is not a whole number; a line is: id, label, path" +
                (line.starts_with('#') ? ", or a comment after '# '" : ""));
  }
  Entry entry{.id = *id};
  advance();
  while (const auto label = to_number<float>(field())) {
    entry.labels.push_back(*label);
    advance();
  }
  if (entry.labels.empty()) {
    throw Error("the label '" + std::string(field()) +
                "' is not a number such as 3 or 3.0; a line is: id, label, path");
  }
  if (line.empty()) throw Error("the path is missing; a line is: id, label, path");
  std::string path(line);
  std::ranges::replace(path, '\\', '/');
  entry.path = path;
  return entry;
}

/// Returns whether a line is an entry, however faulty, rather than a heading or comment. An entry names an
/// image, starts with two numbers or a spreadsheet error, or has a number among the first of three fields.
bool is_entry(std::string_view line) {
  constexpr std::array<std::string_view, 7> kFaults{"#ref!",   "#n/a",  "#value!", "#name?",
                                                    "#div/0!", "#num!", "#null!"};
  constexpr std::array<std::string_view, 8> kImageExtensions{".jpg", ".jpe", ".jfif", ".png",
                                                             ".bmp", ".gif", ".tif",  ".webp"};
  std::string words = training::lower_case(std::string(line));
  const auto named = [&](std::string_view extension) { return words.find(extension) != std::string::npos; };
  if (std::ranges::any_of(kImageExtensions, named)) return true;
  const bool has_fields = words.find_first_of("\t,;/\\") != std::string::npos;
  std::ranges::replace_if(words, [](char c) { return kAroundLine.find(c) != std::string_view::npos; }, ' ');
  std::string id;
  std::string label;
  std::string path;
  std::istringstream(words) >> id >> label >> path;
  if (std::ranges::count(kFaults, id) > 0 || (to_number<double>(id) && to_number<double>(label))) return true;
  return has_fields && !path.empty() && (to_number<double>(id) || to_number<double>(label));
}

bool is_comment(std::string_view line) {
  return line.starts_with("# ") || (line.starts_with('#') && !is_entry(line));
}

/// Returns the lines of a text file with any line endings.
std::vector<std::string> read_lines(const fs::path& path) {
  std::string text = read_file(path);
  if (text.find('\0') != std::string::npos) throw Error("neither a folder nor a list saved as UTF-8 text");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::vector<std::string> lines;
  for (std::string_view rest = text; !rest.empty();) {
    rest.remove_prefix(lines.emplace_back(rest.substr(0, rest.find_first_of("\r\n"))).size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest.size(), 1));
  }
  return lines;
}

}  // namespace

std::string read_file(const fs::path& path) {
  if (fs::is_directory(path)) throw Error("is a folder, not a file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error("cannot open: " + std::generic_category().message(errno));
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

std::vector<Entry> read_list(const fs::path& list, const fs::path& root) {
  std::vector<Entry> entries;
  std::unordered_map<std::uint64_t, std::size_t> line_of_id;
  std::string origin = list.string() + ": ";
  try {
    std::size_t number = 0;
    for (const std::string& text : read_lines(list)) {
      origin = list.string() + ", line " + std::to_string(++number) + ": ";
      const std::string_view line = trim(text, kAroundLine);
      if (line.empty() || is_comment(line)) continue;
      if (entries.empty() && !is_entry(line)) {
        std::cout << origin << "skipped as a heading\n";
        continue;
      }
      Entry& entry = entries.emplace_back(parse_line(line));
      entry.path = root / entry.path;
      entry.origin = origin;
      if (const auto [earlier, fresh] = line_of_id.emplace(entry.id, number); !fresh) {
        throw Error("line " + std::to_string(earlier->second) + " has the id " + std::to_string(entry.id) +
                    " too");
      }
    }
  } catch (const Error& error) {
    throw Error(origin + error.what());
  }
  if (entries.empty()) throw Error(list.string() + ": the list has no lines of id, label and path");
  return entries;
}

}  // namespace sluice::tools
