// These functions share memory with other libraries through DLPack 1. To look inside a tensor, include
// <dlpack/dlpack.h>. Sluice does not track the other library's accesses. While that library writes, no
// operator may be using the array, and while it reads, no operator may be writing the array. `wait_all`
// ensures both.
#pragma once

#include <sluice/array.h>

struct DLManagedTensorVersioned;

namespace sluice {

/// Waits for the work that reads or writes `x`, and returns a tensor that keeps its memory alive until the
/// caller calls its deleter. Only an array of rank 4 that an operator has stored in another order is copied,
/// and the tensor's flags then say so. Throws as `Array::wait` does.
DLManagedTensorVersioned* to_dlpack(const Array& x, Where where = Where::current());

struct DLPackOptions {
  /// Allows copying a CPU tensor that cannot be shared. Otherwise such a tensor is an error.
  bool may_copy = false;
};

/// Takes ownership of a tensor whose values are ready, unless the call throws. The tensor's deleter is called
/// on any thread once the array is no longer needed. To be shared, the tensor must be writable, dense,
/// row-major, and aligned to 64 bytes on the CPU or 256 on a GPU.
Array from_dlpack(DLManagedTensorVersioned* tensor, const DLPackOptions& options = {},
                  Where where = Where::current());

}  // namespace sluice
