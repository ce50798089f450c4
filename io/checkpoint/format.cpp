#include "io/checkpoint/format.h"

#include <fmt/format.h>
#include <sluice/ops/creation.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "io/arrays/raw.h"
#include "io/file.h"
#include "ops/comm/communicate.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// Removes the temporary files that a `StagedFile` for `path` left behind when its process was killed.
void remove_stale_files(const fs::path& path) {
  const std::string start = path.filename().string() + ".";
  const std::size_t length = start.size() + std::string_view("01234567.partial").size();
  std::error_code reported_by_write;
  for (const fs::path& other : fs::directory_iterator(fs::absolute(path).parent_path(), reported_by_write)) {
    const std::string name = other.filename().string();
    if (name.size() == length && name.starts_with(start) && name.ends_with(".partial"))
      fs::remove(other, reported_by_write);
  }
}

int count_at(const fs::path& path, const io::ArrayFile& file, const char* key) {
  const auto found = file.metadata.find(key);
  const std::string text = found == file.metadata.end() ? "" : found->second;
  const int count = number_from<int>(text).value_or(0);
  if (count < 1) throw_file_error(path, fmt::format("the checkpoint is damaged: its {} is {:?}", key, text));
  return count;
}

CheckpointContents read_here(const fs::path& path) {
  io::ArrayFile file = io::load_arrays(path, cpu());
  if (!file.metadata.contains(kVersionKey)) return {.path = path.string(), .file = std::move(file)};
  if (const int version = count_at(path, file, kVersionKey); version > kCheckpointVersion) {
    throw_file_error(path, fmt::format("the checkpoint has version {}, but this Sluice reads up to version "
                                       "{}; resume it with a newer Sluice",
                                       version, kCheckpointVersion));
  }
  const int ranks = count_at(path, file, kRanksKey);
  return {.path = path.string(), .file = std::move(file), .ranks = ranks};
}

/// Returns the metadata, names, dtypes and shapes that the other ranks need to receive the arrays.
Json outline_of(const CheckpointContents& read) {
  Json arrays = Json::array();
  for (const auto& [name, value] : read.file.arrays)
    arrays.push_back({name, value.dtype(), std::vector(value.shape().begin(), value.shape().end())});
  return {{"path", read.path}, {"ranks", read.ranks}, {"metadata", read.file.metadata}, {"arrays", arrays}};
}

CheckpointContents blank_from(const Json& outline) {
  CheckpointContents blank{.path = outline.at("path"), .file = {}, .ranks = outline.at("ranks")};
  outline.at("metadata").get_to(blank.file.metadata);
  for (const Json& each : outline.at("arrays")) {
    const Shape shape(each.at(2).get<std::vector<std::int64_t>>());
    blank.file.arrays.push_back(
        {.name = each.at(0), .value = zeros(shape, {.dtype = each.at(1), .device = cpu()})});
  }
  return blank;
}

}  // namespace

void write_checkpoint(const fs::path& path, io::ArrayFile file, int ranks) {
  file.metadata[kVersionKey] = std::to_string(kCheckpointVersion);
  file.metadata[kRanksKey] = std::to_string(ranks);
  file.metadata.try_emplace(kChecksumKey);
  remove_stale_files(path);
  io::save_arrays(path, file);
}

CheckpointContents read_checkpoint(const fs::path& path, const parallel::Communicator& world, Where where) {
  if (world.size() == 1) return read_here(path);
  CheckpointContents read;
  std::string packed;  // encoded as CBOR, which accepts text that is not UTF-8
  if (world.rank() == 0) {
    try {
      read = read_here(path);
      Json::to_cbor(outline_of(read), packed);
    } catch (const Error& error) {
      Json::to_cbor(error.what(), packed);
    }
  }
  const Json outline = Json::from_cbor(gather_texts(packed, world, where).front());
  if (outline.is_string()) throw Error(outline.get<std::string>());
  if (world.rank() != 0) read = blank_from(outline);
  for (auto& [name, value] : read.file.arrays) {
    if (value.size() > 0) value = parallel::broadcast(value, world, 0, where);
  }
  return read;
}

}  // namespace sluice::detail
