#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sluice::training {

struct ConfigEntry {
  /// Gives the file and the line, as in "run.toml:3".
  std::string place;
  /// The key is in lower case, has dashes for underscores, and omits the name of its table.
  std::string key;
  /// Holds the value, or an array's items, as a command line would give them.
  std::vector<std::string> values;
  /// Is true if the value is an unquoted `true` or `false`.
  bool is_truth = false;
};

/// Reads a TOML file with any line endings. Lines of prose above the first key or table are skipped as a
/// title, unless they start with a word that `is_key` accepts. Errors start with the file's name.
std::vector<ConfigEntry> read_config(const std::string& path,
                                     const std::function<bool(const std::string&)>& is_key);

}  // namespace sluice::training
