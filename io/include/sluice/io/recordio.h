// In MXNet's RecordIO, a `.rec` file is a sequence of byte strings, and its `.idx` lists where each starts.
//
// The bytes are little-endian, and the same as MXNet's:
//
// - A `.rec` is a run of parts. A part is the u32 0xCED7230A; a u32 with the data's length in its low 29 bits
//   and its kind in the top 3; the data; and zeros up to a multiple of 4.
// - A record is one part of kind 0. Data that holds the magic number at a multiple of 4 is cut there, without
//   that number, into parts of kind 1 (first), 2 (middle) and 3 (last).
// - An image record is a u32 label count, an f32 label, two u64 ids, that many f32 labels, which replace the
//   single one, and then an image file.
// - A `.idx` has a text line for each record: its key, a tab and its offset.
#pragma once

#include <sluice/error.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace sluice::io {

/// Reads records by their position in the file. Any number of threads may read at once.
class RecordReader {
 public:
  /// Finds the records by scanning the file once or, if `index` names a `.idx` file, takes the records that
  /// it lists. Throws if the file is missing, empty, truncated or not RecordIO. A `.idx` of the same name,
  /// given or not, must not point past the file's end, and if given must not stop short of it. So give an
  /// index of only the first records another name. An index spares the scan of a large file, and gets past a
  /// damaged record header.
  explicit RecordReader(const std::filesystem::path& path, const std::filesystem::path& index = {});

  /// Returns the number of records.
  [[nodiscard]] std::size_t size() const;
  /// Returns a record's bytes. Records count from 0. Throws if there is no such record, or if it is damaged.
  [[nodiscard]] std::vector<std::uint8_t> read(std::size_t record) const;
  /// Returns the record's key in the index, if an index was given and its keys are integers.
  [[nodiscard]] std::optional<std::uint64_t> key(std::size_t record) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Writes a `.rec` file and, beside it, its `.idx`. Both appear at `commit`: until then, files that
/// have those names are untouched, and destroying the writer leaves nothing behind. One thread uses it at a
/// time.
class RecordWriter {
 public:
  explicit RecordWriter(const std::filesystem::path& path);
  RecordWriter(RecordWriter&& other) noexcept;
  RecordWriter& operator=(RecordWriter&& other) noexcept;
  ~RecordWriter();

  /// Appends a record of less than 512 MiB, which the index lists under `key`.
  void write(std::uint64_t key, std::span<const std::uint8_t> record);
  /// Finishes both files and moves them into place. After this, `write` and `commit` throw.
  void commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Holds the contents of one record in a RecordIO file of images.
struct ImageRecord {
  /// A record has at least one label.
  std::vector<float> labels{};
  std::uint64_t id = 0;
  std::uint64_t id2 = 0;
  /// Holds the bytes of an encoded image; see `decode_image`.
  std::vector<std::uint8_t> image{};
};

/// Serialises the record. Throws if it has no label.
std::vector<std::uint8_t> pack_image_record(const ImageRecord& record);
/// Parses a record. Throws if it is too short to hold the header and its labels.
ImageRecord unpack_image_record(std::vector<std::uint8_t> record);

}  // namespace sluice::io
