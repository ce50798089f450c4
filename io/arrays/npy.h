// Reads and writes NumPy's format for one array, as a file or as a member of a .npz archive.
#pragma once

#include "io/arrays/formats.h"

namespace sluice::detail {

/// Fills its argument with the next bytes.
using ReadNext = std::function<void(std::span<std::byte>)>;

struct NpyHeader {
  Shape shape;
  StoredType type = StoredType::float32;
  bool big_endian = false;
  bool fortran_order = false;
  /// The header takes this many bytes, so the values start at this offset.
  std::uint64_t size = 0;
};

/// Throws unless the header and its values take exactly `total_size` bytes.
NpyHeader read_npy_header(const ReadNext& read, std::uint64_t total_size);
Array read_npy_values(const ReadNext& read, const NpyHeader& header, Device device);

/// Holds the two parts of a .npy file: the header and the values.
struct NpyParts {
  explicit NpyParts(const Array& array);

  std::string header;
  ArrayBytes values;
};

}  // namespace sluice::detail
