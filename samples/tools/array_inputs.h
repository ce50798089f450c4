#pragma once

#include <sluice/io/serving.h>

#include <string>
#include <vector>

#include "tools/table_flags.h"

namespace sluice::tools {

/// Parses an argument of the form FILE, or NAME=FILE for the model's input of that name.
struct InputWord {
  explicit InputWord(const std::string& word);

  std::string name;
  std::filesystem::path path;
};

/// Returns a CPU array for each of the model's inputs, with that input's dtype and axes. Named arrays go to
/// the inputs of those names, and the others fill the rest in order. Throws, naming the file, on a mismatch.
std::vector<Array> read_inputs(const std::vector<std::string>& words, const io::Pipeline& pipeline,
                               const TableFlags& table);

}  // namespace sluice::tools
