#include "tools/image_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <mutex>

#include "tools/file_kind.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;

/// Returns whether the file is a note, an annotation, or something that file managers and version control
/// leave behind. An image still counts as an image under any of those names.
bool is_clutter(const fs::path& path) {
  const std::string name = path.filename().string();
  if (name == "Thumbs.db" || name == "desktop.ini") return true;
  std::error_code broken_link;
  constexpr std::array kNotes{".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".xmp", ".yaml", ".lst"};
  const bool is_note = std::ranges::count(kNotes, extension_of(path)) != 0;
  return (is_note || name.starts_with('.')) &&
         !(fs::is_regular_file(path, broken_link) && is_marked_as_image(path));
}

/// `above` holds the canonical paths of the parent folders, to detect symlink cycles.
void add_files(const fs::path& folder, std::vector<fs::path> above, std::vector<fs::path>& files) {
  above.push_back(fs::canonical(folder));
  if (std::ranges::count(above, above.back()) > 1) return;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (is_clutter(path)) continue;
    std::error_code reported_by_read;
    fs::is_directory(path, reported_by_read) ? add_files(path, above, files) : files.push_back(path);
  }
}

void add_folder(const fs::path& folder, std::vector<fs::path>& files) {
  const auto before = std::ssize(files);
  add_files(folder, {}, files);
  if (std::ssize(files) == before) throw Error(folder.string() + ": the folder has no images");
  std::sort(files.begin() + before, files.end());
}

io::LoaderOptions without_scaling(io::LoaderOptions options) {
  options.shorter_side = 0;
  options.device = cpu();
  return options;
}

}  // namespace

std::vector<fs::path> list_images(const std::vector<std::string>& words) {
  std::vector<fs::path> files;
  for (const std::string& word : words) {
    if (fs::is_directory(word)) {
      add_folder(word, files);
    } else {
      files.emplace_back(word);
    }
  }
  return files;
}

io::Image read_image(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) throw Error("cannot open: " + error.message());
  // Check before reading the whole file, which may be a large video.
  if (!is_named_as_image(path) && !is_marked_as_image(path)) throw Error("not an image");
  std::vector<std::uint8_t> bytes(size);
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
    throw Error("cannot read: " + std::generic_category().message(errno));
  }
  return io::decode_image(bytes);
}

/// A sample's label is its index. Images are scaled here, so that nothing can fail in the loader.
class ImageBatches::Files final : public io::Dataset {
 public:
  Files(std::vector<fs::path> paths, const io::LoaderOptions& options, bool fits_odd_sizes)
      : paths_(std::move(paths)),
        faults_(paths_.size()),
        height_(static_cast<int>(options.image_shape[1])),
        width_(static_cast<int>(options.image_shape[2])),
        shorter_side_(options.shorter_side),
        fits_odd_sizes_(fits_odd_sizes) {}

  [[nodiscard]] std::size_t size() const override { return paths_.size(); }

  [[nodiscard]] io::Sample get(std::size_t index) const override {
    io::Sample sample{.label = static_cast<std::int64_t>(index)};
    try {
      sample.image = scaled(read_image(paths_[index]));
    } catch (const Error& error) {
      sample.image = {.height = height_, .width = width_, .channels = 1};
      sample.image.pixels.resize(static_cast<std::size_t>(height_) * width_);
      const std::scoped_lock lock(mutex_);
      faults_[index] = error.what();
    }
    return sample;
  }

  [[nodiscard]] Row row(std::size_t index) const {
    const std::scoped_lock lock(mutex_);
    return {.path = paths_[index], .fault = faults_[index]};
  }

 private:
  [[nodiscard]] io::Image scaled(io::Image image) const {
    // This is the smallest scale factor at which the image covers the crop.
    const double covering = std::max(1.0 * height_ / image.height, 1.0 * width_ / image.width);
    double factor = 1;
    if (shorter_side_ > 0) {
      factor = std::max(1.0 * shorter_side_ / std::min(image.height, image.width), covering);
    } else if (fits_odd_sizes_ && (covering > 1 || covering * 1.5 < 1)) {
      factor = covering;
    } else if (covering > 1) {
      throw Error(fmt::format("it is {} high and {} wide, but the crop is {} by {}; leave out --resize 0",
                              image.height, image.width, height_, width_));
    }
    if (factor == 1) return image;
    const auto side = [&](int pixels) {
      return static_cast<int>(std::min(std::round(pixels * factor), 1e9));
    };
    return io::resize(image, side(image.height), side(image.width));
  }

  std::vector<fs::path> paths_;
  mutable std::mutex mutex_;
  mutable std::vector<std::string> faults_;
  int height_;
  int width_;
  int shorter_side_;
  bool fits_odd_sizes_;
};

ImageBatches::ImageBatches(const std::vector<fs::path>& files, const io::LoaderOptions& options,
                           bool fits_odd_sizes)
    : files_(std::make_shared<Files>(files, options, fits_odd_sizes)),
      loader_(files_, without_scaling(options)) {}

Array ImageBatches::batch(std::int64_t index, std::vector<Row>& rows) {
  const io::Batch batch = loader_.batch(0, index);
  rows.clear();
  for (const std::int64_t file : batch.labels.to_vector<std::int64_t>()) rows.push_back(files_->row(file));
  return batch.images;
}

}  // namespace sluice::tools
