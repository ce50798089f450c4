// Provides what the tools share: their `main`, and text that is safe to print.
#pragma once

#include <sluice/io/file_kind.h>
#include <sluice/io/preprocessing.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "train/flags/flags.h"

namespace sluice::tools {

using io::FileKind;
using io::Metadata;
using training::Flags;

/// Returns the text with escapes such as \n and \x1b for control characters and for invalid UTF-8.
std::string printable(std::string_view text);

/// These return printable text for a table cell. Text that a spreadsheet would take for a formula gets an
/// apostrophe in front. A path gets "./" instead, so that it still names its file.
std::string text_cell(std::string_view text);
std::string path_cell(const std::filesystem::path& path);

/// Throws if `output` is the same file as one of the `inputs`, under any name.
void check_not_input(const std::filesystem::path& output, const std::vector<std::filesystem::path>& inputs);

/// Makes the GPU that `--gpus` names the default device, if it names any. Throws if it names several.
void use_gpu(const std::string& gpus);

class Tool {
 public:
  Tool(const std::string& name, const std::string& description) : flags(name, description) {}

  /// Reads the flags, and calls `body`. Returns the exit status, after printing one line if it threw.
  int run(int argc, const char* const* argv, const std::function<void()>& body);
  /// These print one line to stderr. After `fail`, the work goes on, but the exit status is 1; it names the
  /// library's options as the flags that set them.
  void note(std::string_view message) const;
  void fail(std::string_view message);

  Flags flags;

 private:
  int status_ = 0;
};

}  // namespace sluice::tools
