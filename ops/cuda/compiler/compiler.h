// Compiles a GPU program (see grid.h) while Sluice runs.
#pragma once

#include <sluice/device.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "engine/gpu/stream.h"

namespace sluice::detail::cuda {

class CompiledProgram {
 public:
  virtual ~CompiledProgram() = default;
  /// `program` points to this many bytes with the layout of the source's `Program`.
  virtual void launch(Stream& stream, std::int64_t blocks, const void* program, std::size_t bytes) const = 0;
};

/// Compiles a source that defines `sluice::detail::cuda::Program`, unless it is cached in memory or on disk.
/// Throws if it does not compile. The CUDA module defines this. The tests' simulated GPU does too, and may
/// return null.
std::shared_ptr<const CompiledProgram> compile_program(Device device, const std::string& source);

}  // namespace sluice::detail::cuda
