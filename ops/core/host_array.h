// Arrays whose values come from code outside the operators, such as the data loader.
#pragma once

#include <sluice/array.h>

namespace sluice::detail {

/// A row-major CPU array that has memory but no values yet. Fill `data` in a node of the default
/// engine that writes `variable` and holds `array`, or directly before the array is first used.
struct HostArray {
  Array array;
  void* data;
  Variable variable;
};

/// The memory is pinned if `destination`, the device that it will be copied to, is a GPU.
HostArray make_host_array(const Shape& shape, DType dtype, Device destination = cpu());

}  // namespace sluice::detail
