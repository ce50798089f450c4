#include "train/checkpoint/outputs.h"

#include <fcntl.h>
#include <sluice/error.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <system_error>
#include <utility>

namespace sluice::training {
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

void check_vacant(const fs::path& path) {
  if (holds_data(path)) throw Error(path.string() + " exists; choose another name, or give --overwrite");
}

void remove_file(const fs::path& path) {
  std::error_code error;
  if (is_plain_file(path)) fs::remove(path, error);
  if (error) throw Error(path.string() + ": cannot remove: " + error.message());
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

void finish_printing() {
  if (std::fflush(stdout) != 0) throw Error("cannot print: " + std::generic_category().message(errno));
  if (std::ferror(stdout) != 0 || !std::cout.flush()) throw Error("cannot print: a write to stdout failed");
}

FileLock::FileLock(fs::path path, const std::string& busy) : path_(std::move(path)) {
  while (true) {
    file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file_ < 0) throw Error(path_.string() + ": cannot create: " + std::generic_category().message(errno));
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

}  // namespace sluice::training
