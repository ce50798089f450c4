#include "engine/support/module.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sluice/error.h>

#include <filesystem>

namespace sluice::detail {
namespace {

void in_the_library() {}

}  // namespace

std::string library_path() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&in_the_library), &library);
  return library.dli_fname;
}

void* load_module(const char* file, const char* entry_point, Symbols symbols) {
  const auto path = std::filesystem::path(library_path()).replace_filename(file);
  if (!std::filesystem::exists(path)) return nullptr;
  void* module = dlopen(path.c_str(), RTLD_NOW | (symbols == Symbols::shared ? RTLD_GLOBAL : RTLD_LOCAL));
  if (void* entry = module == nullptr ? nullptr : dlsym(module, entry_point)) return entry;
  const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread
  throw Error(fmt::format("{} does not load: {}", file, reason == nullptr ? "unknown error" : reason));
}

}  // namespace sluice::detail
