// NVRTC needs neither a driver nor a GPU.
#pragma once

#include <span>
#include <string>

namespace sluice::detail::cuda {

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

/// Returns the headers that a source may include. The build copies them into the module.
std::span<const EmbeddedHeader> embedded_headers();

/// This is the name of the kernel that runs a source's `Program`.
inline constexpr const char* kProgramEntry = "sluice_program";

/// Returns machine code for a compute capability such as 90, or PTX if NVRTC is older than that GPU. It comes
/// from the cache on disk if it can.
std::string program_image(const std::string& source, int architecture);

}  // namespace sluice::detail::cuda
