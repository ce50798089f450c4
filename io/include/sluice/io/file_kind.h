// Tells what a file holds, so that a program can choose its reader.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace sluice::io {

/// Names the kinds of file that Sluice reads. `load_arrays` reads `arrays`, `load_model` reads `onnx` and
/// `mxnet_symbol`, `read_csv` reads a `table`, `load_image` reads an `image`, `RecordReader` reads `records`,
/// and `open_cifar_dataset` reads `cifar`.
enum class FileKind : std::uint8_t { arrays, onnx, mxnet_symbol, table, image, records, cifar, folder };

/// Detects a file's kind from its first bytes if its format marks them, and otherwise from its extension.
/// Throws if neither identifies it, or if the file is empty or cannot be read.
FileKind file_kind_of(const std::filesystem::path& path);

/// Returns the kind that the extension stands for, in any letter case, if there is one. No file is opened.
std::optional<FileKind> file_kind_of_name(const std::filesystem::path& path);

/// Returns a description for a message, such as "an ONNX model".
std::string to_string(FileKind kind);

}  // namespace sluice::io
