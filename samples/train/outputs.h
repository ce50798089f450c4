// These helpers keep a program from destroying earlier work, and from silently losing its own output.
#pragma once

#include <filesystem>
#include <string>

namespace sluice::training {

/// Returns whether writing to `path` would destroy data, that is, whether it is a non-empty regular file.
bool holds_data(const std::filesystem::path& path);
/// Throws an error that mentions `--overwrite` if `path` holds data.
void check_vacant(const std::filesystem::path& path);
/// Removes a regular file, or a link to one, and leaves anything else. Throws if that fails.
void remove_file(const std::filesystem::path& path);

/// Makes a write that exceeds the file size limit fail, instead of killing the process.
void survive_file_size_limit();
/// Flushes stdout, and throws if anything that was printed there is lost.
void finish_printing();

}  // namespace sluice::training
