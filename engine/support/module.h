// Optional back ends are modules that lie beside the library, and are never unloaded.
#pragma once

#include <cstdint>
#include <string>

namespace sluice::detail {

/// Returns the path by which the library was loaded.
std::string library_path();

/// Says whether libraries that are loaded later can see a module's symbols and those of its dependencies.
enum class Symbols : std::uint8_t { hidden, shared };

/// Loads the module and returns its function `entry_point`, or null if the module was not built.
/// Throws with the loader's reason if it does not load.
void* load_module(const char* file, const char* entry_point, Symbols symbols);

}  // namespace sluice::detail
