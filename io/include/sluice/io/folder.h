// Reads images that are stored in one folder per class: photos/cat/1.jpg, photos/dog/2.png.
#pragma once

#include <sluice/io/dataset.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sluice::io {

/// Lists the images of a folder, by class.
struct ImageFolder {
  /// Holds an image's path and its class.
  struct File {
    std::filesystem::path path{};
    std::int64_t label = 0;
  };

  /// Holds the class name of each label.
  std::vector<std::string> classes{};
  /// The images are sorted by path.
  std::vector<File> images{};
  /// Maps each reason for skipping, such as "hidden", to the paths that were skipped.
  std::map<std::string, std::vector<std::filesystem::path>> skipped{};
};

/// Lists the files with an image extension, in any letter case and at any depth, and throws if there are
/// none. An image in a format that cannot be decoded is listed too, and is a bad sample. The class folders
/// get the labels 0, 1, 2 and so on, in byte order of their names. If `classes` is given, such as the
/// training folder's, the labels follow that list instead, and any other class is an error.
///
/// An empty class folder keeps its label. Hidden files and folders are skipped, as are `__MACOSX`, `@eaDir`,
/// `$RECYCLE.BIN`, `System Volume Information` and `lost+found`.
ImageFolder scan_image_folder(const std::filesystem::path& folder,
                              const std::vector<std::string>& classes = {});

/// Lists unlabelled images: each of the `paths` that is not a folder, and the files of each folder, at any
/// depth and sorted. A file need not be named as an image. Only hidden and system folders are passed over,
/// and hidden files and notes (.txt, .json and the like) that are no images. Throws if a folder has no other
/// file.
std::vector<std::filesystem::path> list_images(const std::vector<std::filesystem::path>& paths);

/// Opens a data set that reads each file when its sample is requested.
std::shared_ptr<Dataset> open_folder_dataset(ImageFolder folder);
std::shared_ptr<Dataset> open_folder_dataset(const std::filesystem::path& folder);

}  // namespace sluice::io
