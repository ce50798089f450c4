#include <fmt/format.h>
#include <sluice/io/recordio.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <sstream>
#include <string>

#include "io/file.h"
#include "io/records/record_format.h"

namespace sluice::io {

namespace {

using detail::InputFile;
using detail::kRecordMagic;
using detail::PartHeader;
using detail::PartKind;
using detail::throw_file_error;

/// Checks the record that starts at `offset`, and returns where it ends. Calls `visit` with the
/// offset and the header of each part's data.
template <typename Visit>
std::uint64_t walk_record(const InputFile& file, std::size_t record, std::uint64_t offset, Visit visit) {
  const auto require = [&](std::uint64_t bytes) {
    if (offset <= file.size() && bytes <= file.size() - offset) return;
    throw_file_error(file.path(),
                     fmt::format("the file is cut off: it ends after {} bytes, before record {} does",
                                 file.size(), record));
  };
  for (bool first = true;; first = false) {
    PartHeader part;
    require(sizeof part);
    file.read(offset, std::as_writable_bytes(std::span(&part, 1)));
    const bool opens = part.kind() == PartKind::whole || part.kind() == PartKind::first;
    if (part.magic != kRecordMagic || part.kind() > PartKind::last || opens != first) {
      throw_file_error(file.path(), fmt::format("record {} has no valid header at byte {}", record, offset));
    }
    offset += sizeof part;
    require(part.length() + part.padding());
    visit(offset, part);
    offset += part.length() + part.padding();
    if (part.kind() == PartKind::whole || part.kind() == PartKind::last) return offset;
  }
}

std::uint64_t skip_record(const InputFile& file, std::size_t record, std::uint64_t offset) {
  return walk_record(file, record, offset, [](std::uint64_t, PartHeader) {});
}

void check_magic(const InputFile& file) {
  std::uint32_t magic = kRecordMagic;
  const std::size_t present = std::min<std::uint64_t>(sizeof magic, file.size());
  file.read(0, std::as_writable_bytes(std::span(&magic, 1)).first(present));
  if (magic != kRecordMagic)
    throw_file_error(file.path(), "not a RecordIO file; im2rec makes one from images");
}

std::vector<std::uint64_t> scan(const InputFile& file) {
  std::vector<std::uint64_t> offsets;
  for (std::uint64_t offset = 0; offset < file.size();
       offset = skip_record(file, offsets.size() - 1, offset)) {
    offsets.push_back(offset);
  }
  return offsets;
}

struct Index {
  /// The offsets are in ascending order.
  std::vector<std::uint64_t> offsets;
  /// There is one key for each offset, or no keys at all.
  std::vector<std::uint64_t> keys;
};

Index read_index(const std::filesystem::path& path) {
  std::istringstream lines(detail::read_text(path));
  std::vector<std::pair<std::uint64_t, std::uint64_t>> entries;
  bool keys_are_numbers = true;
  std::string line;
  for (std::size_t number = 1; std::getline(lines, line); ++number) {
    std::istringstream fields(line);
    std::string key;
    std::int64_t offset = 0;
    if (!(fields >> key)) continue;
    if (!(fields >> offset) || offset < 0 || offset % 4 != 0 || fields >> key) {
      throw_file_error(path, fmt::format("line {} is not a key and the offset of a record", number));
    }
    std::uint64_t whole = 0;
    keys_are_numbers &=
        std::from_chars(key.data(), key.data() + key.size(), whole).ptr == key.data() + key.size();
    entries.emplace_back(offset, whole);
  }
  if (entries.empty()) throw_file_error(path, "the index lists no records");
  std::ranges::sort(entries);
  Index index;
  for (const auto& [offset, key] : entries) {
    index.offsets.push_back(offset);
    if (keys_are_numbers) index.keys.push_back(key);
  }
  return index;
}

/// Returns the path of the `.idx` file that is written beside a file of records.
std::filesystem::path own_index_of(const InputFile& file) {
  return std::filesystem::path(file.path()).replace_extension(".idx");
}

/// Detects a file truncated between two records, which looks complete although its index lists more.
void check_against_own_index(const InputFile& file, std::size_t records) {
  const std::filesystem::path index = own_index_of(file);
  std::vector<std::uint64_t> listed;
  try {
    listed = read_index(index).offsets;
  } catch (const Error&) {
    return;  // there is no index to compare with
  }
  if (listed.back() < file.size()) return;
  throw_file_error(
      file.path(),
      fmt::format("the file is cut off: it ends after {} records, at byte {}, but {} lists {}, up to "
                  "byte {}; if that is another file's index, remove it",
                  records, file.size(), index.string(), listed.size(), listed.back()));
}

/// Detects an index truncated between two lines, which lists only the first records.
void check_own_index(const InputFile& file, const std::filesystem::path& index,
                     const std::vector<std::uint64_t>& listed) {
  std::error_code ignored;
  if (!std::filesystem::equivalent(index, own_index_of(file), ignored)) return;
  std::vector<std::uint64_t> all;
  try {
    all = scan(file);
  } catch (const Error&) {
    return;  // a damaged file can still be read through its index
  }
  if (all.size() <= listed.size() || !std::equal(listed.begin(), listed.end(), all.begin())) return;
  throw_file_error(index,
                   fmt::format("the index is cut off: it lists the first {} of the {} records of {}; if only "
                               "those are wanted, give it another name",
                               listed.size(), all.size(), file.path().string()));
}

}  // namespace

struct RecordReader::State {
  State(const std::filesystem::path& path, const std::filesystem::path& index) : file(path) {
    check_magic(file);
    if (index.empty()) {
      offsets = scan(file);
      check_against_own_index(file, offsets.size());
      return;
    }
    Index listed = read_index(index);
    offsets = std::move(listed.offsets);
    keys = std::move(listed.keys);
    std::uint64_t end = 0;
    try {
      end = skip_record(file, offsets.size() - 1, offsets.back());
    } catch (const Error& error) {
      throw Error(fmt::format("{} (or {} is another file's index)", error.what(), index.string()));
    }
    if (end < file.size()) check_own_index(file, index, offsets);
  }

  InputFile file;
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> keys;
};

RecordReader::RecordReader(const std::filesystem::path& path, const std::filesystem::path& index)
    : state_(std::make_shared<State>(path, index)) {}

std::size_t RecordReader::size() const { return state_->offsets.size(); }

std::optional<std::uint64_t> RecordReader::key(std::size_t record) const {
  return record < state_->keys.size() ? std::optional(state_->keys[record]) : std::nullopt;
}

std::vector<std::uint8_t> RecordReader::read(std::size_t record) const {
  const InputFile& file = state_->file;
  if (record >= size()) {
    throw_file_error(file.path(), fmt::format("there is no record {}: the file has {}", record, size()));
  }
  std::vector<std::uint8_t> data;
  walk_record(file, record, state_->offsets[record], [&](std::uint64_t offset, PartHeader part) {
    const std::size_t start = data.size();
    const std::size_t joint = part.kind() >= PartKind::middle ? sizeof kRecordMagic : 0;
    data.resize(start + joint + part.length());
    if (joint != 0) std::memcpy(&data[start], &kRecordMagic, joint);
    file.read(offset, std::as_writable_bytes(std::span(data).last(part.length())));
  });
  return data;
}

}  // namespace sluice::io
