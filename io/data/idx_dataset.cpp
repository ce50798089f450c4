// An IDX file holds two zero bytes, a type, a rank, that many big-endian 32-bit sizes, and then the values.
#include <fmt/format.h>
#include <sluice/io/dataset.h>
#include <zlib.h>

#include <algorithm>
#include <vector>

#include "io/file.h"
#include "io/image/codecs.h"

namespace sluice::io {

namespace {

namespace fs = std::filesystem;
using detail::throw_file_error;

constexpr std::uint8_t kUnsignedByte = 0x08;

/// Returns the contents of a file that is plain or gzipped.
std::vector<std::uint8_t> read_all(const fs::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) detail::throw_system_error(path, "cannot open");
  constexpr unsigned kStep = 1U << 18U;
  std::vector<std::uint8_t> bytes;
  for (int count = kStep; count == kStep;) {
    const std::size_t start = bytes.size();
    bytes.resize(start + kStep);
    count = gzread(file.get(), &bytes[start], kStep);
    bytes.resize(start + static_cast<std::size_t>(std::max(count, 0)));
  }
  int status = Z_OK;
  const char* message = gzerror(file.get(), &status);
  if (status == Z_BUF_ERROR) throw_file_error(path, "the file is cut off");
  if (status != Z_OK) throw Error(message);  // zlib's message starts with the path
  if (bytes.empty()) throw_file_error(path, "the file is empty");
  return bytes;
}

struct IdxFile {
  std::vector<std::int64_t> sizes;
  std::vector<std::uint8_t> values;
};

IdxFile read_idx(const fs::path& path) {
  IdxFile file{.sizes = {}, .values = read_all(path)};
  std::vector<std::uint8_t>& bytes = file.values;
  if (bytes.size() < 4 || bytes[0] != 0 || bytes[1] != 0 || bytes[3] == 0)
    throw_file_error(path, "not an IDX file");
  if (bytes[2] != kUnsignedByte) {
    throw_file_error(path,
                     fmt::format("its values have IDX type {:#04x}, not unsigned bytes (0x08)", bytes[2]));
  }
  const std::size_t header = 4 + (4 * std::size_t{bytes[3]});
  if (bytes.size() < header) throw_file_error(path, "the file is cut off inside its header");
  double expected = 1;  // a double cannot wrap around, and is exact for any size that fits in memory
  for (std::size_t at = 4; at < header; at += 4) {
    std::int64_t size = 0;
    for (std::size_t i = 0; i < 4; ++i) size = (size * 256) + bytes[at + i];
    file.sizes.push_back(size);
    expected *= static_cast<double>(size);
  }
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(header));
  const auto found = static_cast<double>(bytes.size());
  if (found != expected) {
    throw_file_error(path, fmt::format("the file is {}: it has {} values, but its header says {}",
                                       found < expected ? "cut off" : "too long", found, expected));
  }
  if (bytes.empty()) throw_file_error(path, "the file holds no values");
  return file;
}

class IdxDataset final : public Dataset {
 public:
  IdxDataset(const fs::path& images, const fs::path& labels)
      : name_(images.string()), images_(read_idx(images)), labels_(read_idx(labels)) {
    if (images_.sizes.size() != 3) {
      throw_file_error(images,
                       fmt::format("a file of images has 3 axes, but this has {}", images_.sizes.size()));
    }
    if (labels_.sizes.size() != 1) {
      throw_file_error(labels,
                       fmt::format("a file of labels has 1 axis, but this has {}", labels_.sizes.size()));
    }
    if (images_.sizes[0] != labels_.sizes[0]) {
      throw Error(fmt::format("{} has {} images, but {} has {} labels", name_, images_.sizes[0],
                              labels.string(), labels_.sizes[0]));
    }
  }

  [[nodiscard]] std::size_t size() const override { return labels_.values.size(); }

  [[nodiscard]] Sample get(std::size_t index) const override {
    if (index >= size())
      throw_file_error(name_, fmt::format("there is no image {}: the file has {}", index, size()));
    Image image = detail::blank_image(images_.sizes[1], images_.sizes[2], 1);
    std::copy_n(&images_.values[index * image.pixels.size()], image.pixels.size(), image.pixels.begin());
    return {.image = std::move(image), .label = labels_.values[index]};
  }

  [[nodiscard]] std::string describe(std::size_t index) const override {
    return fmt::format("{}, image {}", name_, index);
  }

 private:
  std::string name_;
  IdxFile images_;
  IdxFile labels_;
};

}  // namespace

std::shared_ptr<Dataset> open_idx_dataset(const fs::path& images, const fs::path& labels) {
  return std::make_shared<IdxDataset>(images, labels);
}

}  // namespace sluice::io
