#include <fmt/format.h>
#include <sluice/io/dataset.h>
#include <sluice/io/recordio.h>

#include <cmath>

namespace sluice::io {

namespace {

std::int64_t class_label(const std::vector<float>& labels) {
  if (labels.size() != 1) throw Error(fmt::format("it has {} labels, but needs one", labels.size()));
  const float label = labels[0];
  if (label != std::trunc(label)) throw Error(fmt::format("the label {} is not a whole number", label));
  if (std::abs(label) >= 0x1p63F) throw Error(fmt::format("the label {} is out of range", label));
  return static_cast<std::int64_t>(label);
}

class RecordDataset final : public Dataset {
 public:
  RecordDataset(const std::filesystem::path& path, const std::filesystem::path& index)
      : name_(path.string()), reader_(path, index) {}

  [[nodiscard]] std::size_t size() const override { return reader_.size(); }

  [[nodiscard]] Sample get(std::size_t index) const override {
    const ImageRecord record = unpack_image_record(reader_.read(index));
    return {.image = decode_image(record.image), .label = class_label(record.labels)};
  }

  [[nodiscard]] std::string describe(std::size_t index) const override {
    return fmt::format("{}, record {}", name_, index);
  }

 private:
  std::string name_;
  RecordReader reader_;
};

}  // namespace

std::shared_ptr<Dataset> open_record_dataset(const std::filesystem::path& path,
                                             const std::filesystem::path& index) {
  return std::make_shared<RecordDataset>(path, index);
}

}  // namespace sluice::io
