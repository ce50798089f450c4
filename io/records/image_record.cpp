#include <fmt/format.h>
#include <sluice/io/recordio.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace sluice::io {

namespace {

/// Mirrors MXNet's IRHeader. If `label_count` is above 0, that many labels follow and `label` is unused.
struct Header {
  std::uint32_t label_count = 0;
  float label = 0;
  std::uint64_t id = 0;
  std::uint64_t id2 = 0;
};
static_assert(sizeof(Header) == 24);

}  // namespace

std::vector<std::uint8_t> pack_image_record(const ImageRecord& record) {
  if (record.labels.empty()) throw Error(fmt::format("pack_image_record: image {} has no label", record.id));
  const bool single = record.labels.size() == 1;
  const Header header{.label_count = single ? 0 : static_cast<std::uint32_t>(record.labels.size()),
                      .label = single ? record.labels[0] : 0,
                      .id = record.id,
                      .id2 = record.id2};
  const std::size_t label_bytes = header.label_count * sizeof(float);
  std::vector<std::uint8_t> bytes(sizeof header + label_bytes + record.image.size());
  std::memcpy(bytes.data(), &header, sizeof header);
  std::memcpy(bytes.data() + sizeof header, record.labels.data(), label_bytes);
  std::ranges::copy(record.image, bytes.data() + sizeof header + label_bytes);
  return bytes;
}

ImageRecord unpack_image_record(std::vector<std::uint8_t> record) {
  Header header;
  if (record.size() < sizeof header) {
    throw Error(fmt::format("not an image record: its {} bytes cannot hold the header", record.size()));
  }
  std::memcpy(static_cast<void*>(&header), record.data(), sizeof header);
  const std::size_t label_bytes = header.label_count * sizeof(float);
  if (record.size() - sizeof header < label_bytes) {
    throw Error(fmt::format("not an image record: its {} bytes cannot hold the {} labels that it claims",
                            record.size(), header.label_count));
  }
  std::vector<float> labels(std::max(header.label_count, 1U), header.label);
  std::memcpy(labels.data(), record.data() + sizeof header, label_bytes);
  record.erase(record.begin(), record.begin() + static_cast<std::ptrdiff_t>(sizeof header + label_bytes));
  return {.labels = std::move(labels), .id = header.id, .id2 = header.id2, .image = std::move(record)};
}

}  // namespace sluice::io
