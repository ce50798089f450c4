// Reads and writes files of arrays: safetensors, NumPy .npy and .npz, and MXNet .params. It also reads
// PyTorch's state dictionaries, and shards through their `.index.json`. See docs/formats.md.
#pragma once

#include <sluice/array.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::io {

struct NamedArray {
  std::string name;
  Array value;
};

/// Holds the contents of a file of arrays.
struct ArrayFile {
  /// The arrays are in file order. Unnamed arrays are called `arr_0`, `arr_1` and so on.
  std::vector<NamedArray> arrays{};
  /// Only safetensors stores metadata; the other formats are written without it.
  std::map<std::string, std::string> metadata{};

  [[nodiscard]] bool contains(std::string_view name) const;
  /// Throws if no array has this name.
  [[nodiscard]] const Array& at(std::string_view name) const;
};

/// This key of the metadata holds what the weights' names start with in a PyTorch checkpoint, such as
/// "model.".
inline constexpr const char* kWeightsPrefixKey = "weights_prefix";

/// Reads a file in any of the formats, which is detected from the contents and not the name. Element types
/// that `DType` lacks are widened, and sparse arrays are made dense. Throws, naming the file and the
/// position, if the file is truncated or corrupt.
ArrayFile load_arrays(const std::filesystem::path& path, Device device = default_device());
/// Reads a file that holds one array, as `load_arrays` does. Throws if it holds any other number.
Array load_array(const std::filesystem::path& path, Device device = default_device());

/// Waits for the values, and writes the format that the extension names: `.safetensors`, `.npz`, `.params`,
/// or `.npy` for one array. The file is written under a temporary name, synced and renamed, so a failure
/// leaves an earlier file of that name whole. Throws if two arrays have the same name.
void save_arrays(const std::filesystem::path& path, const ArrayFile& file);
void save_array(const std::filesystem::path& path, const Array& array);

enum class ArrayFormat : std::uint8_t { safetensors, npy, npz, mxnet_params, pytorch };

/// Returns "safetensors", "NumPy .npy", "NumPy .npz", "MXNet .params" or "PyTorch".
std::string to_string(ArrayFormat format);
/// Detects the format, if any, from the file's first bytes. Throws if the file is unreadable or empty.
std::optional<ArrayFormat> array_format_of(const std::filesystem::path& path);

struct ArrayDescription {
  std::string name;
  Shape shape;
  /// The array is loaded with this dtype.
  DType dtype = DType::float32;
  /// Names the element type in the file, such as "float32", "int8" or "float32 (CSR)".
  std::string stored_type;
};

struct ArrayFileDescription {
  ArrayFormat format = ArrayFormat::safetensors;
  std::vector<ArrayDescription> arrays{};
  std::map<std::string, std::string> metadata{};
};

/// Reads and checks a file's headers, but none of its values. Throws as `load_arrays` does.
ArrayFileDescription describe_arrays(const std::filesystem::path& path);

}  // namespace sluice::io
