#include "tools/file_kind.h"

#include <sluice/io/arrays.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <optional>

#include <sluice/io/image.h>
#include "train/flags/words.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;

std::optional<FileKind> kind_by_name(const fs::path& path) {
  using enum FileKind;
  static const std::map<std::string, FileKind> kinds = {
      {".safetensors", arrays}, {".npy", arrays}, {".npz", arrays}, {".params", arrays},
      {".onnx", onnx},          {".csv", table},  {".tsv", table},  {".txt", table},
      {".rec", records},        {".pt", arrays},  {".pth", arrays}};
  if (is_named_as_image(path)) return image;
  const auto found = kinds.find(extension_of(path));
  return found == kinds.end() ? std::nullopt : std::optional(found->second);
}

std::string mark_of(const fs::path& path, std::size_t bytes) {
  std::string start(bytes, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start;
}

/// A batch has no mark. It is whole images with one or two labels each, or has a batch's name and is cut off.
bool is_cifar(const fs::path& path) {
  constexpr std::uintmax_t kPixels = 3072;
  const std::uintmax_t size = fs::file_size(path);
  return size % (kPixels + 1) == 0 || size % (kPixels + 2) == 0 ||
         path.stem().string().find("_batch") != std::string::npos;
}

}  // namespace

FileKind kind_of(const fs::path& path) {
  std::error_code reported_below;
  if (fs::is_directory(path, reported_below)) return FileKind::folder;
  if (io::array_format_of(path).has_value()) return FileKind::arrays;
  if (is_marked_as_image(path)) return FileKind::image;
  const std::string start = mark_of(path, std::size_t{1} << 16U);
  if (start.starts_with("\x0A\x23\xD7\xCE")) return FileKind::records;
  if (const std::optional<FileKind> named = kind_by_name(path)) return *named;
  if (start.starts_with("version https://git-lfs")) return FileKind::arrays;  // whose reader says what it is
  const bool is_json = start[0] == '{' || extension_of(path) == ".json";
  if (is_json && start.find(R"("nodes")") != std::string::npos) return FileKind::symbol;
  if (extension_of(path) == ".bin" && is_cifar(path)) return FileKind::cifar;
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
  const std::string start = mark_of(path, 32);
  return io::image_format_of({reinterpret_cast<const std::uint8_t*>(start.data()), start.size()}).has_value();
}

}  // namespace sluice::tools
