#include "train/outputs.h"

#include <sluice/error.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <system_error>

namespace sluice::training {
namespace {

namespace fs = std::filesystem;

/// Returns whether it is a regular file, and not a stream such as /dev/stdout that is redirected to one.
bool is_plain_file(const fs::path& path) {
  std::error_code missing;
  const fs::path folder = path.parent_path();
  return folder != "/dev" && folder != "/dev/fd" && fs::is_regular_file(path, missing);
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

}  // namespace sluice::training
