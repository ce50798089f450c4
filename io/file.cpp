#include "io/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sluice/error.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "ops/core/checks.h"

namespace sluice::detail {

namespace fs = std::filesystem;

namespace {

/// Rejects special files: opening a pipe could block for ever, and renaming over a device would destroy it.
void refuse_special_file(const fs::path& path) {
  std::error_code reported_by_open;
  const fs::file_status status = fs::status(path, reported_by_open);
  if (fs::is_directory(status)) throw_file_error(path, "is a folder, not a file");
  if (fs::is_other(status)) throw_file_error(path, "is not a regular file");
}

}  // namespace

void throw_file_error(const fs::path& path, std::string_view cause) {
  throw Error(fmt::format("{}: {}", path.empty() ? "\"\"" : path.string(), cause));
}

void throw_system_error(const fs::path& path, std::string_view action) {
  throw_file_error(path, fmt::format("{}: {}", action, std::generic_category().message(errno)));
}

std::string lower_case_extension(const fs::path& path) { return lower_case(path.extension().string()); }

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  refuse_special_file(path_);
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  if (!file_) throw_system_error(path_, "cannot open");
  const off_t end = lseek(fileno(file_.get()), 0, SEEK_END);
  if (end < 0) throw_system_error(path_, "cannot read");
  if (end == 0) throw_file_error(path_, "the file is empty");
  size_ = static_cast<std::uint64_t>(end);
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) throw_system_error(path_, "cannot read");
    if (count == 0) throw_file_error(path_, "the file was cut off while in use");
    offset += static_cast<std::uint64_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

std::string InputFile::read_string(std::uint64_t offset, std::uint64_t count) const {
  std::string text(count, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string InputFile::first_bytes(std::uint64_t most) const { return read_string(0, std::min(size_, most)); }

std::string read_text(const fs::path& path) {
  const InputFile file(path);
  std::string text = file.read_string(0, file.size());
  if (const std::size_t zero = text.find('\0'); zero != std::string::npos) {
    throw_file_error(path, fmt::format("is not text, as byte {} is zero; save it as UTF-8", zero));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

StagedFile::StagedFile(fs::path path)
    : path_(std::move(path)),
      temporary_(fmt::format("{}.{:08x}.partial", path_.string(), std::random_device()())) {
  refuse_special_file(path_);
  file_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  if (!file_) throw_system_error(path_, "cannot create");
}

StagedFile::~StagedFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void StagedFile::write(std::span<const std::byte> bytes) {
  if (!file_) throw_file_error(path_, "the file is already closed");
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
    throw_write_error();
  }
  size_ += bytes.size();
}

void StagedFile::close() {
  const FileHandle file = std::move(file_);
  if (!file) throw_file_error(path_, "the file is already closed");
  if (std::ferror(file.get()) != 0) throw_file_error(path_, "an earlier write failed");
  if (std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0) {
    throw_write_error();
  }
}

void StagedFile::publish() {
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) throw_system_error(path_, "cannot replace");
  // A folder cannot be synced without read permission, and some file systems cannot sync folders at all.
  const int folder = open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  const int problem = fsync(folder) == 0 ? 0 : errno;
  ::close(folder);
  errno = problem;
  if (problem != 0 && problem != EINVAL) throw_system_error(path_, "cannot sync its folder");
}

void StagedFile::throw_write_error() const {
  const std::string cause = std::generic_category().message(errno);
  std::error_code ignored;
  throw_file_error(path_, fmt::format("cannot write: {}{}", cause,
                                      fs::exists(path_, ignored) ? "; the earlier file is unchanged" : ""));
}

}  // namespace sluice::detail
