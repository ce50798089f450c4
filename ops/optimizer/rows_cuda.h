#pragma once

#include <cstdint>

#include "ops/kernel/host_device.h"

namespace sluice::detail::cuda {

struct OneColumn {
  std::int64_t column;

  template <typename Function>
  SLUICE_HOST_DEVICE void operator()(std::int64_t count, Function function) const {
    if (column < count) function(column);
  }
};

/// Gives each thread one column of an entry. See ops/optimizer/row_kernels.h.
template <typename Body>
struct ByColumn {
  std::int64_t width;
  Body body;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const { body(item / width, OneColumn{item % width}); }
};

}  // namespace sluice::detail::cuda
