// These file helpers report every failure as an `Error` that starts with the file's name.
#pragma once

#include <sluice/error.h>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace sluice::detail {

/// Deflated data cannot expand by more than this factor, which bounds the sizes that a header may claim.
inline constexpr std::uint64_t kBestDeflateRatio = 1032;

[[noreturn]] void throw_file_error(const std::filesystem::path& path, std::string_view cause);
/// Throws an error whose cause is `action` followed by the message for `errno`.
[[noreturn]] void throw_system_error(const std::filesystem::path& path, std::string_view action);

/// Calls `function`, and puts `place` before the message of any `Error` that it throws.
template <typename Function>
auto with_error_context(std::string_view place, const Function& function) {
  try {
    return function();
  } catch (const Error& error) {
    throw Error(std::string(place) + ": " + error.what());
  }
}

/// Returns the extension in lower case, such as ".jpg" for "A.JPG".
std::string lower_case_extension(const std::filesystem::path& path);

struct FileCloser {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using FileHandle = std::unique_ptr<std::FILE, FileCloser>;

/// Reads a regular file, which must not be empty. Any number of threads may read it at once.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Fills all of `bytes`.
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  [[nodiscard]] std::string read_string(std::uint64_t offset, std::uint64_t count) const;
  /// Returns the first `most` bytes, or all of a shorter file.
  [[nodiscard]] std::string first_bytes(std::uint64_t most) const;

 private:
  std::filesystem::path path_;
  FileHandle file_;
  std::uint64_t size_ = 0;
};

/// Returns a text file's contents without its byte-order mark. Throws if it has a zero byte, as UTF-16 does.
std::string read_text(const std::filesystem::path& path);

/// Writes a file under a temporary name, and removes it unless `publish` is called.
class StagedFile {
 public:
  explicit StagedFile(std::filesystem::path path);
  ~StagedFile();
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  void write(std::span<const std::byte> bytes);
  /// Flushes, syncs and closes the file. Throws if any write has failed.
  void close();
  /// Atomically renames the closed file to its final name, replacing any file of that name, and syncs the
  /// directory.
  void publish();

 private:
  [[noreturn]] void throw_write_error() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  FileHandle file_;
  std::uint64_t size_ = 0;
};

}  // namespace sluice::detail
