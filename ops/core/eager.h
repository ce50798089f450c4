// Eager mode runs operators on concrete arrays, as nodes of the default engine.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "memory/storage.h"
#include "ops/core/op.h"

namespace sluice::detail {

/// Pushes a checked call to the engine, along with the layout conversions that its kernel needs.
std::vector<Array> run_eagerly(const Op& op, std::span<const Array> inputs,
                               std::span<const TensorType> input_types,
                               std::span<const TensorType> output_types, std::span<const Array> targets,
                               Where where);

/// Returns `array` if it already has this layout, or else a copy that does. Nothing is recorded on the tape.
Array in_layout(const Array& array, Layout layout, Where where);

/// Queues the copy that `target` is waiting for.
void push_copy(const LazyCopy& copy, const StoragePtr& target);

/// Returns whether work on this many bytes costs less than handing it to a worker.
inline bool is_cheap(std::size_t bytes) { return bytes <= std::size_t{32} << 10U; }

// This is the fast path for tiny element-wise calls, whose checks and node would cost several times the work.

/// Runs the call on this thread, with no node, if it is cheap, its operands are ready on the CPU, and nothing
/// tapes, records or profiles it. Otherwise it does nothing and returns an undefined array.
///
/// `code` must encode all of the operator's options. `second` may be null.
Array try_inline(const Op& op, std::uint64_t code, const Array& first, const Array* second);

}  // namespace sluice::detail
