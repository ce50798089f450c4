// Moves arrays into flat buffers and out again, without copying where that can be done.
#pragma once

#include <sluice/array.h>

#include <functional>
#include <span>
#include <vector>

namespace sluice::detail {

/// The arrays must be float32, on one device. One that nothing else refers to, and whose kernel is
/// still among the `HeldPushes`, is computed straight into the buffer.
Array pack(std::vector<Array> arrays);

/// Arrays that lie in the buffer, which must not be written again.
std::vector<Array> unpack(const Array& flat, std::vector<Shape> shapes);
/// Overwrites the targets, which may be on another device.
void unpack_into(const Array& flat, std::span<const Array> targets);

/// Replaces the values of float32 arrays, which are packed a few megabytes at a time, by `change` of them.
void change_packed(std::span<const Array> arrays, const std::function<Array(const Array& flat)>& change);

}  // namespace sluice::detail
