#pragma once

#include <string>

namespace sluice::training {

/// Reads a text file, dropping any byte-order mark and ending lines with "\n". Errors start with its name.
std::string read_text(const std::string& path);

}  // namespace sluice::training
