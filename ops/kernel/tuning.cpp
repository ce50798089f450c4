// Each choice has a file, named by a hash of its key, with three lines: the format, the key and the choice.
// A kernel's file has the format, the key, a checksum and the code.
#include "ops/kernel/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>
#include <sstream>

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// Returns the folder of Sluice's caches, or an empty path if there is none.
fs::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"SLUICE_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "sluice"}, {"HOME", ".cache/sluice"}}) {
    const char* folder = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): Sluice sets none
    if (folder != nullptr && *folder != '\0') return fs::path(folder) / below;
  }
  return {};
}

/// Returns the file that stores the entry for `key`, or an empty path if there is no cache folder.
fs::path file_of(const std::string& key, const char* cache = "tuning") {
  const fs::path folder = cache_folder();
  return folder.empty() ? folder : folder / cache / fmt::format("{:016x}", std::hash<std::string>()(key));
}

std::string heading(const std::string& key) { return fmt::format("sluice tuning 1\n{}\n", key); }

std::string code_entry(const std::string& key, std::string_view code) {
  return fmt::format("sluice kernel 1\n{}\n{:016x}\n{}", key, std::hash<std::string_view>()(code), code);
}

/// Replaces the file atomically, because other processes may be reading or writing it.
void write_whole(const fs::path& file, const std::string& text) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const fs::path draft = fmt::format("{}.{}", file.string(), std::random_device()());
  if (std::ofstream(draft) << text << std::flush) fs::rename(draft, file, ignored);
  fs::remove(draft, ignored);
}

}  // namespace

std::optional<std::string> recall_choice(const std::string& key) {
  constexpr std::size_t kLongestEntry = 4096;
  std::string stored(kLongestEntry, '\0');
  stored.resize(std::ifstream(file_of(key)).read(stored.data(), std::ssize(stored)).gcount());
  const std::string start = heading(key);
  if (!stored.starts_with(start) || stored.find('\n', start.size()) != stored.size() - 1) return std::nullopt;
  return stored.substr(start.size(), stored.size() - start.size() - 1);
}

void remember_choice(const std::string& key, const std::string& choice) {
  if (const fs::path file = file_of(key); !file.empty()) write_whole(file, heading(key) + choice + '\n');
}

std::optional<std::string> recall_code(const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream(file_of(key, "kernels")).rdbuf();
  const std::string stored = std::move(contents).str();
  const std::string code = stored.substr(std::min(stored.size(), code_entry(key, "").size()));
  return stored == code_entry(key, code) ? std::optional(code) : std::nullopt;
}

void remember_code(const std::string& key, const std::string& code) {
  if (const fs::path file = file_of(key, "kernels"); !file.empty()) write_whole(file, code_entry(key, code));
}

std::optional<std::size_t> fastest(const std::string& key, std::span<const std::string> candidates,
                                   const std::function<double(std::size_t)>& seconds) {
  const std::optional<std::string> stored = recall_choice(key);
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (stored == candidates[index]) return index;
  }

  bool lasts = true;
  std::optional<std::size_t> best;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const double taken = seconds(index);
    lasts = lasts && !std::isnan(taken);
    if (taken < least) {
      least = taken;
      best = index;
    }
  }
  if (best.has_value() && lasts) remember_choice(key, candidates[*best]);
  return best;
}

}  // namespace sluice::detail
