#pragma once

#include <sluice/io/loader.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace sluice::tools {

/// Lists the named files, and the files in the named folders, recursively and sorted by path. It skips hidden
/// folders, and hidden files that are not images. Throws if a folder has no images.
std::vector<std::filesystem::path> list_images(const std::vector<std::string>& words);

/// Reads and decodes an image. An error gives only the cause, without the path.
io::Image read_image(const std::filesystem::path& path);

/// Loads image files as CPU batches. An unreadable file still takes its row, and affects no other row.
class ImageBatches {
 public:
  struct Row {
    std::filesystem::path path;
    /// The error message is empty if the image is good.
    std::string fault{};
  };

  /// With `fits_odd_sizes` and no `shorter_side`, an image is still scaled to the crop if it is smaller than
  /// the crop, or more than 1.5 times as large.
  ImageBatches(const std::vector<std::filesystem::path>& files, const io::LoaderOptions& options,
               bool fits_odd_sizes);

  [[nodiscard]] std::int64_t count() const { return loader_.batches_per_epoch(); }
  /// Waits for the batch, and describes its `rows`.
  Array batch(std::int64_t index, std::vector<Row>& rows);

 private:
  class Files;
  std::shared_ptr<Files> files_;
  io::Loader loader_;
};

}  // namespace sluice::tools
