// A record is one label, or a coarse and a fine one, and then the red, green and blue planes.
#include <fmt/format.h>
#include <sluice/io/cifar.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "io/file.h"
#include "io/image/codecs.h"

namespace sluice::io {
namespace {

namespace fs = std::filesystem;
using detail::InputFile;

constexpr std::size_t kSide = 32;
constexpr std::size_t kPlane = kSide * kSide;

struct Kind {
  const char* name;
  std::size_t label_count;
  std::array<std::uint8_t, 2> classes;

  [[nodiscard]] std::size_t record_bytes() const { return label_count + (3 * kPlane); }
};

constexpr std::array kKinds = {Kind{.name = "CIFAR-10", .label_count = 1, .classes = {10}},
                               Kind{.name = "CIFAR-100", .label_count = 2, .classes = {20, 100}}};

struct Fault {
  std::uint64_t record;
  std::string cause;
};

std::optional<Fault> first_fault(const InputFile& file, const Kind& kind) {
  for (std::uint64_t record = 0; record * kind.record_bytes() < file.size(); ++record) {
    const std::uint64_t start = record * kind.record_bytes();
    std::array<std::uint8_t, 2> labels{};
    const std::size_t present = std::min<std::uint64_t>(kind.label_count, file.size() - start);
    file.read(start, std::as_writable_bytes(std::span(labels).first(present)));
    for (std::size_t i = 0; i < present; ++i) {
      if (labels.at(i) < kind.classes.at(i)) continue;
      return Fault{record, fmt::format("image {} has the label {} at byte {}, but {} allows 0 to {} there",
                                       record, labels.at(i), start + i, kind.name, kind.classes.at(i) - 1)};
    }
    if (file.size() - start < kind.record_bytes()) {
      return Fault{record + 1,
                   fmt::format("the file is cut off at byte {}, inside image {}", file.size(), record)};
    }
  }
  return std::nullopt;
}

/// Detects CIFAR-10 or CIFAR-100. For an invalid file, throws the error of the kind that parses more of it.
const Kind& kind_of(const InputFile& file) {
  std::optional<Fault> latest;
  for (const Kind& kind : kKinds) {
    std::optional<Fault> fault = first_fault(file, kind);
    if (!fault) return kind;
    if (!latest || fault->record > latest->record) latest = std::move(fault);
  }
  if (latest->record == 0) {
    latest->cause = "not in CIFAR's binary version, as byte 0 is no label; its Python version is not read";
  }
  detail::throw_file_error(file.path(), latest->cause);
}

class CifarDataset final : public Dataset {
 public:
  CifarDataset(const std::vector<fs::path>& paths, CifarLabels labels) : labels_(labels) {
    if (paths.empty()) throw Error("open_cifar_dataset: needs at least one file");
    for (const fs::path& path : paths) {
      const Kind& kind = kind_of(files_.emplace_back(path));
      if (kind_ != nullptr && kind_ != &kind) {
        detail::throw_file_error(
            path, fmt::format("it is {}, but {} is {}", kind.name, paths[0].string(), kind_->name));
      }
      kind_ = &kind;
      starts_.push_back(starts_.back() + (files_.back().size() / kind.record_bytes()));
    }
  }

  [[nodiscard]] std::size_t size() const override { return starts_.back(); }

  [[nodiscard]] Sample get(std::size_t index) const override {
    if (index >= size()) throw Error(fmt::format("the files have {} images, and no image {}", size(), index));
    const std::size_t file = file_of(index);
    std::vector<std::uint8_t> record(kind_->record_bytes());
    files_[file].read((index - starts_[file]) * record.size(), std::as_writable_bytes(std::span(record)));
    Image image = detail::blank_image(kSide, kSide, 3);
    const std::uint8_t* planes = &record[kind_->label_count];
    for (std::size_t i = 0; i < kPlane; ++i) {
      for (std::size_t c = 0; c < 3; ++c) image.pixels[(3 * i) + c] = planes[(c * kPlane) + i];
    }
    return {.image = std::move(image),
            .label = record[labels_ == CifarLabels::fine ? kind_->label_count - 1 : 0]};
  }

  [[nodiscard]] std::string describe(std::size_t index) const override {
    if (index >= size()) return Dataset::describe(index);
    const std::size_t file = file_of(index);
    return fmt::format("{}, image {}", files_[file].path().string(), index - starts_[file]);
  }

 private:
  [[nodiscard]] std::size_t file_of(std::size_t index) const {
    return static_cast<std::size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin()) - 1;
  }

  CifarLabels labels_;
  const Kind* kind_ = nullptr;
  std::vector<InputFile> files_;
  /// Holds the index of each file's first image, followed by the total.
  std::vector<std::size_t> starts_{0};
};

std::vector<fs::path> existing(const fs::path& folder, std::initializer_list<const char*> names) {
  std::vector<fs::path> paths;
  for (const char* name : names) {
    std::error_code ignored;
    if (fs::is_regular_file(folder / name, ignored)) paths.push_back(folder / name);
  }
  return paths;
}

/// Detects a missing or truncated batch file. The archive's batches are numbered from 1 and equally long.
void check_batches(const CifarFolder& found) {
  constexpr std::uintmax_t kImages = 10'000;
  for (std::size_t i = 0; i < found.train.size(); ++i) {
    const fs::path expected = found.train[i].parent_path() / fmt::format("data_batch_{}.bin", i + 1);
    if (found.train[i] != expected)
      detail::throw_file_error(expected,
                               fmt::format("it is missing, though {} is there", found.train[i].string()));
  }
  const auto images_in = [](const fs::path& path) {
    return InputFile(path).size() / kKinds[0].record_bytes();
  };
  if (std::ranges::count(found.train, kImages, images_in) == 0) return;
  for (const fs::path& path : found.train) {
    if (images_in(path) >= kImages) continue;
    detail::throw_file_error(path, fmt::format("the file is cut off: it has {} images, where a batch has {}",
                                               images_in(path), kImages));
  }
}

std::vector<std::string> class_names(const fs::path& folder, const char* list, std::size_t count) {
  std::vector<std::string> names;
  if (existing(folder, {list}).empty()) {
    while (names.size() < count) names.push_back(std::to_string(names.size()));
    return names;
  }
  std::istringstream words(detail::read_text(folder / list));
  for (std::string name; words >> name;) names.push_back(name);
  if (names.size() == count) return names;
  detail::throw_file_error(folder / list, fmt::format("it has {} names for {} classes", names.size(), count));
}

}  // namespace

std::shared_ptr<Dataset> open_cifar_dataset(const std::vector<fs::path>& files, CifarLabels labels) {
  return std::make_shared<CifarDataset>(files, labels);
}

std::optional<CifarFolder> scan_cifar_folder(const fs::path& folder, CifarLabels labels) {
  CifarFolder found{.train = existing(folder, {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                               "data_batch_4.bin", "data_batch_5.bin"}),
                    .test = existing(folder, {"test_batch.bin"})};
  if (!found.train.empty() || !found.test.empty()) {
    check_batches(found);
    found.classes = class_names(folder, "batches.meta.txt", 10);
    return found;
  }
  found = {.train = existing(folder, {"train.bin"}), .test = existing(folder, {"test.bin"})};
  if (found.train.empty() && found.test.empty()) return std::nullopt;
  found.classes = labels == CifarLabels::fine ? class_names(folder, "fine_label_names.txt", 100)
                                              : class_names(folder, "coarse_label_names.txt", 20);
  return found;
}

}  // namespace sluice::io
