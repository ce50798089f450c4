#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace sluice::testing {

/// While it lasts, timed choices are kept in a new folder.
struct ScratchCache {
  ScratchCache() { setenv("SLUICE_CACHE_DIR", folder.c_str(), 1); }  // NOLINT(concurrency-mt-unsafe)
  ~ScratchCache() {
    unsetenv("SLUICE_CACHE_DIR");  // NOLINT(concurrency-mt-unsafe)
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }
  ScratchCache(const ScratchCache&) = delete;
  ScratchCache& operator=(const ScratchCache&) = delete;

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("sluice-cache-" + std::to_string(getpid()));
};

}  // namespace sluice::testing
