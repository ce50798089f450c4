#include "train/files.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>

namespace sluice::training {

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(fmt::format("{}: cannot open: {}", path, std::generic_category().message(errno)));
  if (std::filesystem::is_directory(path)) throw Error(path + ": is a folder, not a file");
  std::ostringstream contents;
  contents << file.rdbuf();
  std::string_view bytes = contents.view();
  if (bytes.find('\0') != std::string_view::npos) throw Error(path + ": is not text; save it as UTF-8");
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  char before = 0;
  for (const char byte : bytes) {
    if (byte != '\n' || before != '\r') text += byte == '\r' ? '\n' : byte;
    before = byte;
  }
  return text;
}

}  // namespace sluice::training
