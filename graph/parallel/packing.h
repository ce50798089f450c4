// Moves arrays into flat buffers and out again, without copying where that can be done.
#pragma once

#include <sluice/array.h>

#include <functional>
#include <span>
#include <vector>

namespace sluice::detail {

/// Packs float32 arrays of one device into a flat buffer. An array that nothing else refers to, and whose
/// kernel is still buffered in the `PushBatch`, is computed straight into the buffer.
Array pack(std::vector<Array> arrays);

/// Returns arrays that may alias the buffer, so the buffer must not be written again.
std::vector<Array> unpack(const Array& flat, std::vector<Shape> shapes);
/// Unpacks the buffer into the targets, which may be on another device.
void unpack_into(const Array& flat, std::span<const Array> targets);

/// Replaces the values of float32 arrays by applying `change` to flat buffers of a few megabytes each.
void change_packed(std::span<const Array> arrays, const std::function<Array(const Array& flat)>& change);

}  // namespace sluice::detail
