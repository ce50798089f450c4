#pragma once

#include <string>
#include <vector>

#include "tests/io/support.h"

namespace sluice::training::testing {

using io::testing::path_from;
using io::testing::Says;
using io::testing::Scratch;
using Lines = std::vector<std::string>;

struct Outcome {
  /// -1 if a signal ended it.
  int status;
  Lines output;
  Lines errors;
};

/// Runs a shell command in `folder`.
Outcome run(const Scratch& folder, const std::string& command);

Lines read_lines(const std::filesystem::path& path);
/// The first group of each match of the regular expression `pattern`.
Lines find_all(const Lines& lines, const std::string& pattern);

}  // namespace sluice::training::testing
