// Declares each array format's reader and writer. A reader's errors give a position; callers add the file.
#pragma once

#include <sluice/io/arrays.h>

#include <functional>

#include "io/arrays/raw.h"
#include "io/file.h"

namespace sluice::detail {

/// Holds a file's validated headers. `loaders` has one entry per array, and needs the file to stay open.
struct ArrayCatalog {
  io::ArrayFileDescription description;
  std::vector<std::function<Array(Device)>> loaders;

  void add(std::string name, const Shape& shape, StoredType type, std::function<Array(Device)> load);
};

/// Returns a loader that reads the raw values stored at `offset`.
std::function<Array(Device)> loader_at(const InputFile& file, std::uint64_t offset, StoredType type,
                                       const Shape& shape);
/// Returns the default name of an unnamed array, such as "arr_0".
std::string positional_name(std::size_t position);

ArrayCatalog read_safetensors(const InputFile& file);
ArrayCatalog read_npy(const InputFile& file);
ArrayCatalog read_npz(const InputFile& file);
ArrayCatalog read_params(const InputFile& file);
ArrayCatalog read_pytorch(const InputFile& file);

/// The writers need arrays with values and distinct names, except that a .params file may have no names.
void write_safetensors(StagedFile& file, const io::ArrayFile& contents);
void write_npy(StagedFile& file, const Array& array);
void write_npz(StagedFile& file, const io::ArrayFile& contents);
void write_params(StagedFile& file, const io::ArrayFile& contents);

}  // namespace sluice::detail
