#pragma once

#include <sluice/io/csv.h>

#include <optional>
#include <string>

#include "tools/tool.h"

namespace sluice::tools {

/// Holds the flags for what a CSV file may leave ambiguous. Empty members are detected from the file.
struct TableFlags {
  std::optional<int> header{};
  std::string delimiter{};
  std::string decimal_mark{};
  int skip_lines = 0;
  std::string missing{};
  std::optional<int> keep_empty_rows{};
  std::optional<int> comments{};
  std::string columns{};

  [[nodiscard]] io::Table read(const std::filesystem::path& path) const;
  /// Returns the chosen columns as a CPU array (rows, columns).
  [[nodiscard]] Array read_array(const std::filesystem::path& path, DType dtype) const;
};

void add_flags(Flags& flags, TableFlags& table);

}  // namespace sluice::tools
