#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail::cuda {

/// Calls `body(matrix, row, column)` for the entry that has this number in row-major order.
template <typename Body>
struct MatrixEntries {
  std::int64_t rows;
  std::int64_t columns;
  Body body;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t line = item / columns;
    body(line / rows, line % rows, item % columns);
  }
};

/// Lists the address of each matrix of a batch, for the batched routines of cuBLAS and cuSOLVER.
struct ListMatrices {
  std::byte* first;
  std::int64_t bytes_apart;
  void** addresses;

  SLUICE_HOST_DEVICE void operator()(std::int64_t matrix) const {
    addresses[matrix] = first + (matrix * bytes_apart);
  }
};

}  // namespace sluice::detail::cuda
