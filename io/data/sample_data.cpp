#include <sluice/io/dataset.h>

#include "engine/support/module.h"

namespace sluice::io {

// No binary holds the prefix, so that an installation can be moved. The library lies in PREFIX/lib, in a
// folder below that such as x86_64-linux-gnu, or at the top of a build folder, which links to the data.
std::filesystem::path sample_data(const std::filesystem::path& name) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::weakly_canonical(sluice::detail::library_path()).parent_path();
  const fs::path above = folder.parent_path();
  for (const fs::path& prefix : {folder, above, above.parent_path()}) {
    std::error_code unreadable;
    if (fs::is_directory(prefix / SLUICE_DATA_FOLDER, unreadable)) return prefix / SLUICE_DATA_FOLDER / name;
  }
  return above / SLUICE_DATA_FOLDER / name;
}

}  // namespace sluice::io
