// Reads the "binary version" of CIFAR-10 and CIFAR-100, whose files hold labelled 32x32 RGB images.
#pragma once

#include <sluice/io/dataset.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sluice::io {

/// CIFAR-100 has 100 fine classes in 20 coarse ones. For CIFAR-10, both values select the same labels.
enum class CifarLabels : std::uint8_t { fine, coarse };

/// Opens the images of the files, in order, and detects CIFAR-10 or CIFAR-100 from the contents. Throws if a
/// file is truncated, has a label out of range, or is not of the same kind as the first.
std::shared_ptr<Dataset> open_cifar_dataset(const std::vector<std::filesystem::path>& files,
                                            CifarLabels labels = CifarLabels::fine);

/// Lists the files of an unpacked CIFAR archive.
struct CifarFolder {
  std::vector<std::filesystem::path> train{};
  std::vector<std::filesystem::path> test{};
  /// Holds the name of each label, or its number if the folder lacks the list of names.
  std::vector<std::string> classes{};
};

/// Finds the files by the names that they have in the CIFAR archives. Returns nullopt if there are none.
/// Throws if the batches' numbers have a gap, or if a short batch lies beside a whole one.
std::optional<CifarFolder> scan_cifar_folder(const std::filesystem::path& folder,
                                             CifarLabels labels = CifarLabels::fine);

}  // namespace sluice::io
