#pragma once

#include <sluice/io/loader.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace sluice::detail {

/// Loads image files as CPU batches, in order. An unreadable file still takes its row, and affects no other.
class ImageBatches {
 public:
  struct Row {
    std::filesystem::path path;
    /// The fault starts with the path, and is empty if the image is good.
    std::string fault{};
  };

  /// `fit` is that of `scaled_for_crop`.
  ImageBatches(std::vector<std::filesystem::path> files, const io::LoaderOptions& options, bool fit);

  [[nodiscard]] std::int64_t count() const { return loader_.batches_per_epoch(); }
  /// Waits for the batch, and describes its `rows`.
  Array batch(std::int64_t index, std::vector<Row>& rows);

 private:
  class Files;
  std::shared_ptr<Files> files_;
  io::Loader loader_;
};

}  // namespace sluice::detail
