#include "io/train/outputs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sluice/error.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "io/file.h"

namespace sluice::training::detail {
namespace {

namespace fs = std::filesystem;

/// Returns whether it is a regular file, and not a stream such as /dev/stdout that is redirected to one.
bool is_plain_file(const fs::path& path) {
  std::error_code missing;
  const fs::path folder = path.parent_path();
  return folder != "/dev" && folder != "/dev/fd" && fs::is_regular_file(path, missing);
}

bool is_named(int file, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(file, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

}  // namespace

bool holds_data(const fs::path& path) { return is_plain_file(path) && !fs::is_empty(path); }

void remove_file(const fs::path& path) {
  std::error_code error;
  if (is_plain_file(path)) fs::remove(path, error);
  if (error) sluice::detail::throw_file_error(path, "cannot remove: " + error.message());
}

OutputFile::OutputFile(std::string option, std::string path)
    : option_(std::move(option)), path_(std::move(path)) {
  std::error_code reported_by_write;
  const bool is_new = !fs::exists(fs::symlink_status(path_, reported_by_write));
  append("");
  if (is_new) remove_file(path_);
}

void OutputFile::write(std::string_view text, bool appends) const {
  if (!wanted()) return;
  sluice::detail::FileHandle file(std::fopen(path_.c_str(), appends ? "abe" : "wbe"));
  const bool is_open = file != nullptr;
  if (is_open && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
      std::fclose(file.release()) == 0)
    return;
  const std::string cause = std::generic_category().message(errno);
  if (is_open && !appends) remove_file(path_);
  throw Error(fmt::format("{}: cannot write {}: {}", option_, path_, cause));
}

void OutputFile::clear() const {
  if (holds_data(path_)) replace("");
}

FileLock::FileLock(fs::path path, const std::string& busy) : path_(std::move(path)) {
  while (true) {
    file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file_ < 0) sluice::detail::throw_system_error(path_, "cannot create");
    const bool is_busy = flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    // The lock's last holder may have removed the file since it was opened.
    if (!is_busy && is_named(file_, path_)) return;
    close(file_);
    if (is_busy) throw Error(busy);
  }
}

FileLock::~FileLock() {
  if (is_named(file_, path_) && lseek(file_, 0, SEEK_END) == 0) unlink(path_.c_str());
  close(file_);
}

}  // namespace sluice::training::detail
