#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace sluice::tools {

enum class FileKind : std::uint8_t { arrays, onnx, symbol, table, image, records, cifar, folder };

/// Detects the format by its magic bytes if it has any, and otherwise by the extension. Throws if neither
/// identifies it, or if the file cannot be read.
FileKind kind_of(const std::filesystem::path& path);

/// Returns a description such as "an ONNX model".
std::string to_string(FileKind kind);

inline constexpr std::array<std::string_view, 10> kImageExtensions{".jpg", ".jpeg", ".jpe", ".jfif", ".png",
                                                                   ".bmp", ".gif",  ".tif", ".tiff", ".webp"};

/// Returns the extension in lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);
bool is_named_as_image(const std::filesystem::path& path);
/// Returns whether the file starts with the magic bytes of an image that can be decoded.
bool is_marked_as_image(const std::filesystem::path& path);

}  // namespace sluice::tools
