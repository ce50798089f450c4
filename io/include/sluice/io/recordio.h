// In MXNet's RecordIO, a `.rec` file is a sequence of byte strings, and its `.idx` lists where each starts.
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
  /// given or not, must not point past the file's end, and if given must not stop short of it.
  explicit RecordReader(const std::filesystem::path& path, const std::filesystem::path& index = {});

  [[nodiscard]] std::size_t size() const;
  /// Records count from 0. Throws if there is no such record, or if it is damaged.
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
