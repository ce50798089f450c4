// Reads MXNet's .lst files, in which each line has an id, labels and a path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace sluice::tools {

struct Entry {
  std::uint64_t id = 0;
  std::vector<float> labels{};
  std::filesystem::path path{};
  /// Prefixes messages about the entry. It names the entry's line, if the entry comes from a list.
  std::string origin{};
};

/// Reads a whole file. An error gives only the cause, without the path.
std::string read_file(const std::filesystem::path& path);

/// Reads a list with paths relative to `root`, and prints lines skipped as headings. Errors name the line.
std::vector<Entry> read_list(const std::filesystem::path& list, const std::filesystem::path& root);

}  // namespace sluice::tools
