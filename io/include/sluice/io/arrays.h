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

/// Holds an array with its name in a file.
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

  /// Returns whether an array has this name.
  [[nodiscard]] bool contains(std::string_view name) const;
  /// Returns the array with this name, and throws if there is none.
  [[nodiscard]] const Array& at(std::string_view name) const;
};

/// This key of the metadata holds what the weights' names start with in a PyTorch checkpoint, such as
/// "model.".
inline constexpr const char* kWeightsPrefixKey = "weights_prefix";

/// Reads a file in any of the formats, which is detected from the contents and not the name. Element types
/// that `DType` lacks are widened, and sparse arrays are made dense. Throws, naming the file and the
/// position, if the file is truncated or corrupt.
///
/// - safetensors: gaps, overlaps and trailing bytes are refused, as the format requires.
/// - `.npy`: versions 1 to 3 load, in either byte order and in C or Fortran order. Object, structured, text,
///   date and complex arrays are refused.
/// - `.npz`: members may be stored or deflated, also with zip64, and their checksums are checked. Text and
///   other files are left out, and the metadata lists them.
/// - `.params`: every version from MXNet 0.x to 2.0 loads, whatever device it was saved from. Entries that
///   stand for no array are left out, and names keep any "arg:" or "aux:".
/// - PyTorch: the file may be zipped, or in the form from before 1.6. Numbers and strings become metadata.
///   Sparse and quantized tensors and NumPy values are refused. If the weights are nested or wrapped,
///   `kWeightsPrefixKey` says so.
///
/// int8, int16 and uint16 become int32. uint32 and uint64 become int64, and a value that does not fit is an
/// error. The 8-bit floats of safetensors become float32, and narrower floats are refused. So is a Git LFS
/// pointer.
ArrayFile load_arrays(const std::filesystem::path& path, Device device = default_device());
/// Reads a file that holds one array, as `load_arrays` does. Throws if it holds any other number.
Array load_array(const std::filesystem::path& path, Device device = default_device());

/// Waits for the values, and writes the format that the extension names: `.safetensors`, `.npz`, `.params`,
/// or `.npy` for one array. The file is written under a temporary name, synced and renamed, so a failure
/// leaves an earlier file of that name whole. Throws if two arrays have the same name.
///
/// Arrays are copied from their devices one at a time, so saving needs memory only for the largest.
/// safetensors has every array aligned to its type. `.npy` is version 1 in C order, and `.npz` is not
/// compressed. `.params` is version 2, which MXNet reads from 0.12 on; a scalar gets the shape (1) there, and
/// arrays without names make a plain list.
void save_arrays(const std::filesystem::path& path, const ArrayFile& file);
/// Saves one array, as `save_arrays` does.
void save_array(const std::filesystem::path& path, const Array& array);

/// Lists the formats that `load_arrays` reads.
enum class ArrayFormat : std::uint8_t { safetensors, npy, npz, mxnet_params, pytorch };

/// Returns "safetensors", "NumPy .npy", "NumPy .npz", "MXNet .params" or "PyTorch".
std::string to_string(ArrayFormat format);
/// Detects the format, if any, from the file's first bytes. Throws if the file is unreadable or empty.
std::optional<ArrayFormat> array_format_of(const std::filesystem::path& path);

/// Describes one array of a file, without its values.
struct ArrayDescription {
  std::string name;
  Shape shape;
  /// The array is loaded with this dtype.
  DType dtype = DType::float32;
  /// Names the element type in the file, such as "float32", "int8" or "float32 (CSR)".
  std::string stored_type;
};

/// Describes a file of arrays, without their values.
struct ArrayFileDescription {
  ArrayFormat format = ArrayFormat::safetensors;
  std::vector<ArrayDescription> arrays{};
  std::map<std::string, std::string> metadata{};
};

/// Reads and checks a file's headers, but none of its values. Throws as `load_arrays` does.
ArrayFileDescription describe_arrays(const std::filesystem::path& path);

}  // namespace sluice::io
