// Provides what `predict`, `convert` and `inspect` share: their `main`, and text that is safe to print.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "train/flags/flags.h"

namespace sluice::tools {

using training::Flags;
using Metadata = std::map<std::string, std::string>;

/// Returns the text with escapes such as \n and \x1b for control characters and for invalid UTF-8.
std::string printable(std::string_view text);

/// These return printable text for a table cell. Text that a spreadsheet would take for a formula gets an
/// apostrophe in front. A path gets "./" instead, so that it still names its file.
std::string text_cell(std::string_view text);
std::string path_cell(const std::filesystem::path& path);

/// Throws if `output` is the same file as one of the `inputs`, under any name.
void check_not_input(const std::filesystem::path& output, const std::vector<std::filesystem::path>& inputs);

class Tool {
 public:
  Tool(std::string name, const std::string& description) : flags(name, description), name_(std::move(name)) {}

  /// Reads the flags, and calls `body`. Returns the exit status, after printing one line if it threw.
  int run(int argc, const char* const* argv, const std::function<void()>& body);
  /// These print one line to stderr. After `fail`, the work goes on, but the exit status is 1.
  void note(std::string_view message) const;
  void fail(std::string_view message);

  Flags flags;

 private:
  std::string name_;
  int status_ = 0;
};

}  // namespace sluice::tools
