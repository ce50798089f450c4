#pragma once

#include <filesystem>
#include <string>

namespace sluice::training {

/// Reads a text file, dropping any byte-order mark and ending lines with "\n". Errors start with its name.
std::string read_text(const std::string& path);

/// Returns the path of an entry in samples/data, found relative to the executable.
std::filesystem::path bundled(const std::string& name);

}  // namespace sluice::training
