#include <fmt/format.h>
#include <sluice/io/folder.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "io/file.h"
#include "io/image/codecs.h"

namespace sluice::io {

namespace {

namespace fs = std::filesystem;

/// Returns true for dotfiles, and for the system folders that archivers, file servers and disks create.
bool is_hidden(const fs::path& path) {
  constexpr std::array<std::string_view, 5> kSystemFolders{"__MACOSX", "@eaDir", "$RECYCLE.BIN",
                                                           "System Volume Information", "lost+found"};
  const std::string name = path.filename().string();
  return name.starts_with('.') || std::ranges::count(kSystemFolders, name) != 0;
}

/// A broken symlink counts as a file, and its error is reported when it is read.
bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator listing(folder, error);
  if (error) detail::throw_file_error(folder, "cannot list: " + error.message());
  std::vector<fs::path> paths(listing, {});
  std::ranges::sort(paths);
  return paths;
}

bool is_marked_as_image(const fs::path& path) try {
  const std::string start = detail::InputFile(path).first_bytes(32);
  return image_format_of({reinterpret_cast<const std::uint8_t*>(start.data()), start.size()}).has_value();
} catch (const Error&) {
  return false;
}

/// Returns whether the file is a note, an annotation, or something that file managers and version control
/// leave behind. An image still counts as an image under any of those names.
bool is_clutter(const fs::path& path) {
  constexpr std::array<std::string_view, 9> kNotes{".txt", ".md",  ".csv",  ".tsv", ".json",
                                                   ".xml", ".xmp", ".yaml", ".lst"};
  if (path.filename() == "Thumbs.db" || path.filename() == "desktop.ini") return true;
  const bool is_note = std::ranges::count(kNotes, detail::lower_case_extension(path)) != 0;
  return (is_note || is_hidden(path)) && !is_marked_as_image(path);
}

/// `above` holds the canonical paths of the ancestor folders, to detect symlink loops.
void add_unlabelled(const fs::path& folder, std::vector<fs::path> above, std::vector<fs::path>& files) {
  above.push_back(fs::canonical(folder));
  if (std::ranges::count(above, above.back()) > 1) return;
  for (const fs::path& path : sorted_entries(folder)) {
    if (is_folder(path)) {
      if (!is_hidden(path)) add_unlabelled(path, above, files);
    } else if (!is_clutter(path)) {
      files.push_back(path);
    }
  }
}

class Scan {
 public:
  explicit Scan(const std::vector<std::string>& classes)
      : found_{.classes = classes}, classes_given_(!classes.empty()) {}

  ImageFolder run(const fs::path& folder) && {
    for (const fs::path& child : children(folder)) {
      if (is_folder(child)) {
        add_images(child, label_of(child), {fs::canonical(folder)});
      } else {
        found_.skipped["outside the class folders"].push_back(child);
      }
    }
    if (found_.images.empty()) {
      detail::throw_file_error(folder, fmt::format("no images in folders of their class, such as {}",
                                                   (folder / "cat/1.jpg").string()));
    }
    return std::move(found_);
  }

 private:
  /// An empty class keeps its label, so that training and validation folders agree.
  std::int64_t label_of(const fs::path& folder) {
    std::vector<std::string>& classes = found_.classes;
    const std::string name = folder.filename().string();
    if (!classes_given_) {
      classes.push_back(name);
      return std::ssize(classes) - 1;
    }
    const auto known = std::ranges::find(classes, name);
    if (known == classes.end()) {
      detail::throw_file_error(folder, fmt::format("this is not one of the {} classes, which start with '{}'",
                                                   classes.size(), classes.front()));
    }
    return known - classes.begin();
  }

  /// Returns the folder's entries in sorted order, without the hidden ones.
  std::vector<fs::path> children(const fs::path& folder) {
    std::vector<fs::path> paths = sorted_entries(folder);
    const auto hidden = std::ranges::stable_partition(paths, std::not_fn(is_hidden));
    for (const fs::path& path : hidden) found_.skipped["hidden"].push_back(path);
    paths.erase(hidden.begin(), hidden.end());
    return paths;
  }

  /// `above` holds the canonical paths of the ancestor folders, to detect symlink loops.
  void add_images(const fs::path& folder, std::int64_t label, std::vector<fs::path> above) {
    above.push_back(fs::canonical(folder));
    if (std::ranges::count(above, above.back()) > 1) {
      found_.skipped["linked in a loop"].push_back(folder);
      return;
    }
    for (const fs::path& child : children(folder)) {
      if (is_folder(child)) {
        add_images(child, label, above);
      } else if (detail::is_named_as_image(child)) {
        found_.images.push_back({.path = child, .label = label});
      } else {
        found_.skipped["not named as images"].push_back(child);
      }
    }
  }

  ImageFolder found_;
  bool classes_given_;
};

class FolderDataset final : public Dataset {
 public:
  explicit FolderDataset(std::vector<ImageFolder::File> files) : files_(std::move(files)) {}

  [[nodiscard]] std::size_t size() const override { return files_.size(); }
  [[nodiscard]] bool is_cacheable() const override { return true; }

  [[nodiscard]] Sample get(std::size_t index) const override {
    if (index >= size()) throw Error(fmt::format("the folder has {} images, and no image {}", size(), index));
    return {.image = read(files_[index].path), .label = files_[index].label};
  }

  [[nodiscard]] std::string describe(std::size_t index) const override {
    return index < size() ? files_[index].path.string() : Dataset::describe(index);
  }

 private:
  static Image read(const fs::path& path) try {
    return load_image(path);
  } catch (const Error& error) {  // strips the path, which the loader adds again
    throw Error(std::string(error.what()).substr(path.string().size() + 2));
  }

  std::vector<ImageFolder::File> files_;
};

}  // namespace

ImageFolder scan_image_folder(const fs::path& folder, const std::vector<std::string>& classes) {
  return Scan(classes).run(folder);
}

std::vector<fs::path> list_images(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    const std::size_t before = files.size();
    is_folder(path) ? add_unlabelled(path, {}, files) : files.push_back(path);
    if (files.size() == before) detail::throw_file_error(path, "the folder has no images");
  }
  return files;
}

std::shared_ptr<Dataset> open_folder_dataset(ImageFolder folder) {
  return std::make_shared<FolderDataset>(std::move(folder.images));
}

std::shared_ptr<Dataset> open_folder_dataset(const fs::path& folder) {
  return open_folder_dataset(scan_image_folder(folder));
}

}  // namespace sluice::io
