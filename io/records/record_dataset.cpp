#include <fmt/format.h>
#include <sluice/io/dataset.h>
#include <sluice/io/recordio.h>

#include <cmath>
#include <numeric>

#include "io/file.h"

namespace sluice::io {

namespace {

std::int64_t class_label(float label) {
  if (label != std::trunc(label)) throw Error(fmt::format("the label {} is not a whole number", label));
  if (std::abs(label) >= 0x1p63F) throw Error(fmt::format("the label {} is out of range", label));
  return static_cast<std::int64_t>(label);
}

/// InsightFace's files have records with a list of labels and no image: the header, whose first label is one
/// more than the number of images, and one for each person. Returns such a record's first label.
std::optional<float> listing_of(const RecordReader& reader, std::size_t record) try {
  constexpr std::size_t kSmallestImage = 16;
  std::vector<std::uint8_t> bytes = reader.read(record);
  const bool has_list = bytes.size() >= 4 && (bytes[0] | bytes[1] | bytes[2] | bytes[3]) != 0;
  const ImageRecord unpacked = unpack_image_record(std::move(bytes));
  return has_list && unpacked.image.size() < kSmallestImage ? std::optional(unpacked.labels[0])
                                                            : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // a bad sample, which is reported when it is asked for
}

/// Finds InsightFace's header, the record with key 0. Its packer writes it after the images, others before.
std::optional<std::size_t> find_header(const RecordReader& reader) {
  const auto is_image = [&](std::size_t record) { return !listing_of(reader, record); };
  if (reader.key(0)) {
    for (std::size_t record = 0; record < reader.size(); ++record) {
      if (reader.key(record) == 0U) return is_image(record) ? std::nullopt : std::optional(record);
    }
    return std::nullopt;
  }
  if (!is_image(0)) return 0;
  if (is_image(reader.size() - 1)) return std::nullopt;
  std::size_t last_image = 0;
  std::size_t header = reader.size() - 1;
  while (header - last_image > 1) {
    const std::size_t middle = std::midpoint(last_image, header);
    (is_image(middle) ? last_image : header) = middle;
  }
  return header;
}

/// Returns the record numbers of the images whose keys are in [1, `end`).
std::vector<std::size_t> images_below(const RecordReader& reader, std::size_t header, double end) {
  std::vector<std::size_t> records;
  for (std::size_t record = 0; record < reader.size(); ++record) {
    const std::uint64_t key = reader.key(record).value_or(record < header ? record + 1 : record);
    if (record != header && static_cast<double>(key) < end) records.push_back(record);
  }
  // Above 2^24 the header's label is rounded, and may include the first person's record.
  while (end > 0x1p24 && !records.empty() && listing_of(reader, records.back())) records.pop_back();
  return records;
}

class RecordDataset final : public Dataset {
 public:
  RecordDataset(const std::filesystem::path& path, const std::filesystem::path& index)
      : name_(path.string()), reader_(path, index) {
    const std::optional<std::size_t> header = find_header(reader_);
    if (!header) return;
    const float end = *listing_of(reader_, *header);
    faces_ = images_below(reader_, *header, end);
    if (!faces_.empty() && static_cast<float>(faces_.size() + 1) == end) return;
    detail::throw_file_error(
        path,
        fmt::format("record {} is an InsightFace header for the images 1 to {}, but {} of them are there",
                    *header, end - 1.0, faces_.size()));
  }

  [[nodiscard]] std::size_t size() const override { return faces_.empty() ? reader_.size() : faces_.size(); }
  [[nodiscard]] bool is_cacheable() const override { return true; }

  [[nodiscard]] Sample get(std::size_t index) const override {
    if (!faces_.empty() && index >= size()) {
      detail::throw_file_error(name_, fmt::format("there is no image {}: the file has {}", index, size()));
    }
    const ImageRecord record = unpack_image_record(reader_.read(record_of(index)));
    if (record.labels.size() != 1 && faces_.empty()) {
      throw Error(fmt::format("it has {} labels, but needs one", record.labels.size()));
    }
    return {.image = decode_image(record.image), .label = class_label(record.labels[0])};
  }

  [[nodiscard]] std::string describe(std::size_t index) const override {
    return fmt::format("{}, record {}", name_, record_of(index));
  }

 private:
  [[nodiscard]] std::size_t record_of(std::size_t index) const {
    return index < faces_.size() ? faces_[index] : index;
  }

  std::string name_;
  RecordReader reader_;
  /// The records that are images, if the file is InsightFace's.
  std::vector<std::size_t> faces_;
};

}  // namespace

std::shared_ptr<Dataset> open_record_dataset(const std::filesystem::path& path,
                                             const std::filesystem::path& index) {
  return std::make_shared<RecordDataset>(path, index);
}

}  // namespace sluice::io
