#include <fmt/format.h>
#include <sluice/io/recordio.h>

#include <array>
#include <cstring>
#include <string>

#include "io/file.h"
#include "io/records/record_format.h"

namespace sluice::io {

namespace {

using detail::kRecordMagic;
using detail::PartHeader;
using detail::PartKind;
using detail::StagedFile;

std::filesystem::path index_path(std::filesystem::path path) {
  if (path.extension() == ".idx") detail::throw_file_error(path, "that name is needed for the index");
  return path.replace_extension(".idx");
}

void write_part(StagedFile& file, PartKind kind, std::span<const std::uint8_t> data) {
  constexpr std::array<std::byte, 3> kZeros{};
  const PartHeader header = PartHeader::make(kind, static_cast<std::uint32_t>(data.size()));
  file.write(std::as_bytes(std::span(&header, 1)));
  file.write(std::as_bytes(data));
  file.write(std::span(kZeros).first(header.padding()));
}

}  // namespace

struct RecordWriter::State {
  explicit State(const std::filesystem::path& path) : records(path), index(index_path(path)) {}

  StagedFile records;
  StagedFile index;
};

RecordWriter::RecordWriter(const std::filesystem::path& path) : state_(std::make_unique<State>(path)) {}
RecordWriter::RecordWriter(RecordWriter&& other) noexcept = default;
RecordWriter& RecordWriter::operator=(RecordWriter&& other) noexcept = default;
RecordWriter::~RecordWriter() = default;

void RecordWriter::write(std::uint64_t key, std::span<const std::uint8_t> record) {
  StagedFile& file = state_->records;
  if (record.size() > detail::kMaxRecordBytes) {
    detail::throw_file_error(
        file.path(), fmt::format("record {} has {} bytes, but must be under 512 MiB", key, record.size()));
  }
  const std::string line = fmt::format("{}\t{}\n", key, file.size());
  std::size_t start = 0;
  for (std::size_t at = 0; at + sizeof kRecordMagic <= record.size(); at += sizeof kRecordMagic) {
    if (std::memcmp(&record[at], &kRecordMagic, sizeof kRecordMagic) != 0) continue;
    write_part(file, start == 0 ? PartKind::first : PartKind::middle, record.subspan(start, at - start));
    start = at + sizeof kRecordMagic;
  }
  write_part(file, start == 0 ? PartKind::whole : PartKind::last, record.subspan(start));
  state_->index.write(std::as_bytes(std::span(line)));
}

void RecordWriter::commit() {
  // Both files are complete before either replaces an existing file.
  state_->records.close();
  state_->index.close();
  state_->records.publish();
  state_->index.publish();
}

}  // namespace sluice::io
