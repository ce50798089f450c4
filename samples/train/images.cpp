#include "train/images.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/ops.h>

#include <utility>

#include "train/flags/words.h"

namespace sluice::training {
namespace {

/// Views one of `parts` equal contiguous shards of a data set, and checks that its labels are valid classes.
class Stretch final : public io::Dataset {
 public:
  Stretch(std::shared_ptr<const io::Dataset> whole, std::int64_t classes, int part, int parts)
      : whole_(std::move(whole)),
        classes_(classes),
        begin_(whole_->size() * part / parts),
        end_(whole_->size() * (part + 1) / parts) {}

  [[nodiscard]] std::size_t size() const override { return end_ - begin_; }
  [[nodiscard]] bool is_cacheable() const override { return whole_->is_cacheable(); }
  [[nodiscard]] std::string describe(std::size_t index) const override {
    return whole_->describe(begin_ + index);
  }

  [[nodiscard]] io::Sample get(std::size_t index) const override {
    io::Sample sample = whole_->get(begin_ + index);
    if (sample.label >= 0 && sample.label < classes_) return sample;
    throw Error(fmt::format("its label is {}, but --num-classes {} allows 0 to {}", sample.label, classes_,
                            classes_ - 1));
  }

 private:
  std::shared_ptr<const io::Dataset> whole_;
  std::int64_t classes_;
  std::size_t begin_;
  std::size_t end_;
};

Feed load(const Run& run, std::shared_ptr<const io::Dataset> dataset, io::LoaderOptions options) {
  options.batch_size = batch_of_rank(run.options, run.world);
  options.seed = run.options.seed;
  options.device = run.world.device();
  io::Loader loader(std::move(dataset), options);
  loader.batch(0, 0).images.wait();
  return {std::move(loader)};
}

void log_contents(Console& console, const std::string& path, std::size_t images,
                  std::span<const std::string> classes) {
  const auto shown = classes.first(std::min<std::size_t>(classes.size(), 10));
  console.log(fmt::format("{}: {} images in {} classes: {:?}{}", path, images, classes.size(),
                          fmt::join(shown, ", "), shown.size() < classes.size() ? ", ..." : ""));
}

}  // namespace

std::shared_ptr<io::Dataset> open_images(Console& console, const std::string& path, const std::string& index,
                                         Part part, std::vector<std::string>& classes) {
  if (!std::filesystem::is_directory(path)) {
    return lower_case(path).ends_with(".bin") ? io::open_cifar_dataset({path})
                                              : io::open_record_dataset(path, index);
  }
  if (const std::optional<io::CifarFolder> cifar = io::scan_cifar_folder(path)) {
    const auto& files = part == Part::training ? cifar->train : cifar->test;
    if (files.empty()) {
      throw Error(fmt::format("{}: has none of CIFAR's {} files", path,
                              part == Part::training ? "training" : "test"));
    }
    auto dataset = io::open_cifar_dataset(files);
    classes = cifar->classes;
    log_contents(console, path, dataset->size(), classes);
    return dataset;
  }
  io::ImageFolder folder = io::scan_image_folder(path, classes);
  classes = folder.classes;
  log_contents(console, path, folder.images.size(), classes);
  for (const auto& [reason, files] : folder.skipped) {
    console.log(fmt::format("Skipped {} ({}), such as {:?}", files.size(), reason, files.front().string()));
  }
  return io::open_folder_dataset(std::move(folder));
}

std::shared_ptr<io::Dataset> open_mnist(const std::filesystem::path& folder, const std::string& part) {
  const auto find = [&](const std::string& name) {
    return std::filesystem::exists(folder / name) ? folder / name : folder / (name + ".gz");
  };
  return io::open_idx_dataset(find(part + "-images-idx3-ubyte"), find(part + "-labels-idx1-ubyte"));
}

Feed training_feed(const Run& run, Images images, std::int64_t classes) {
  images.loader.shuffle = true;
  images.loader.last_batch = io::LastBatch::wrap;
  images.loader.shard = run.world.rank();
  images.loader.shards = run.world.size();
  return load(run, std::make_shared<Stretch>(images.dataset, classes, 0, 1), std::move(images.loader));
}

Feed validation_feed(const Run& run, Images images, std::int64_t classes) {
  images.loader.augment = {};
  images.loader.last_batch = io::LastBatch::smaller;
  auto own = std::make_shared<Stretch>(images.dataset, classes, run.world.rank(), run.world.size());
  if (own->size() == 0 && images.dataset->size() > 0) return steps(0);  // the rank still joins the sums
  return load(run, std::move(own), std::move(images.loader));
}

Feed benchmark_feed(const Run& run, const Shape& image_shape, int classes) {
  const int samples = batch_of_rank(run.options, run.world);
  return full_batch({2 * rand({samples, image_shape[0], image_shape[1], image_shape[2]}) - 1,
                     astype(classes * rand({samples}), DType::int64)},
                    500);
}

}  // namespace sluice::training
