// These helpers keep a run from destroying earlier work, and from silently losing its own output.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace sluice::training::detail {

/// Returns whether writing to `path` would destroy data, that is, whether it is a non-empty regular file.
bool holds_data(const std::filesystem::path& path);
/// Removes a regular file, or a link to one, and leaves anything else. Throws if that fails.
void remove_file(const std::filesystem::path& path);

/// Wraps a file that an option names, which may be a stream such as /dev/stdout. It is tested at the start,
/// but truncated only when there is output.
class OutputFile {
 public:
  /// An empty path stands for no file. `option` starts the message of any error.
  OutputFile(std::string option, std::string path);

  [[nodiscard]] bool wanted() const { return !path_.empty(); }
  [[nodiscard]] const std::string& path() const { return path_; }
  /// These throw on failure. `replace` then leaves no partial file.
  void replace(std::string_view text) const { write(text, /*appends=*/false); }
  void append(std::string_view text) const { write(text, /*appends=*/true); }
  /// Truncates the file, removing an earlier run's contents.
  void clear() const;

 private:
  void write(std::string_view text, bool appends) const;

  std::string option_;
  std::string path_;
};

/// Holds an exclusive lock on a file, which it creates and removes. The OS releases it if the process dies.
class FileLock {
 public:
  /// Throws `busy` if the lock is already held. On a file system without locks, it always succeeds.
  FileLock(std::filesystem::path path, const std::string& busy);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  std::filesystem::path path_;
  int file_ = -1;
};

}  // namespace sluice::training::detail
