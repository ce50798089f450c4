#include "tools/file_kind.h"

#include <sluice/io/arrays.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <optional>

#include "train/flags/words.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;

std::optional<FileKind> kind_by_name(const fs::path& path) {
  using enum FileKind;
  static const std::map<std::string, FileKind> kinds = {
      {".safetensors", arrays}, {".npy", arrays},  {".npz", arrays}, {".params", arrays},
      {".onnx", onnx},          {".json", symbol}, {".csv", table},  {".tsv", table},
      {".txt", table},          {".rec", records}, {".bin", cifar}};
  if (is_named_as_image(path)) return image;
  const auto found = kinds.find(extension_of(path));
  return found == kinds.end() ? std::nullopt : std::optional(found->second);
}

std::string mark_of(const fs::path& path) {
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start;
}

}  // namespace

FileKind kind_of(const fs::path& path) {
  std::error_code reported_below;
  if (fs::is_directory(path, reported_below)) return FileKind::folder;
  if (io::array_format_of(path).has_value()) return FileKind::arrays;
  if (is_marked_as_image(path)) return FileKind::image;
  const std::string start = mark_of(path);
  if (start == "\x0A\x23\xD7\xCE") return FileKind::records;
  if (const std::optional<FileKind> named = kind_by_name(path)) return *named;
  if (start[0] == '{') return FileKind::symbol;
  if (start[0] == '\x08') return FileKind::onnx;  // the tag of its first field, the version
  throw Error(path.string() + ": neither its contents nor its name say what format it has");
}

std::string to_string(FileKind kind) {
  constexpr std::array kNames{"a file of arrays", "an ONNX model",   "an MXNet symbol", "a table",
                              "an image",         "a RecordIO file", "a CIFAR batch",   "a folder"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string extension_of(const fs::path& path) { return training::lower_case(path.extension().string()); }

bool is_named_as_image(const fs::path& path) {
  return std::ranges::count(kImageExtensions, extension_of(path)) != 0;
}

bool is_marked_as_image(const fs::path& path) {
  const std::string start = mark_of(path);
  return start.starts_with("\xFF\xD8\xFF") || start == "\x89PNG";
}

}  // namespace sluice::tools
