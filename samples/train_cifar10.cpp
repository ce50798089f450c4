// Trains an image classifier on RecordIO files, with the flags and log lines of MXNet 0.11's
// train_cifar10.py. See docs/training.md.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/io.h>
#include <sluice/sluice.h>

#include "training/fit.h"

namespace {

namespace sl = sluice;
using namespace sluice::training;

struct DataOptions {
  std::string train = "data/cifar10_train.rec";
  std::string validation = "data/cifar10_val.rec";
  int examples = 50000;
  int benchmark = 0;
  std::vector<int> image_shape{3, 28, 28};
  std::vector<float> mean{123.68F, 116.779F, 103.939F};
  int random_crop = 1;
  int random_mirror = 1;
  sl::io::Augmentation augment{.pad = 4, .max_hue = 36, .max_saturation = 50, .max_lightness = 50};
};

void add_data_flags(Flags& flags, DataOptions& data) {
  constexpr Bounds<int> kOffOrOn{.min = 0, .max = 1};
  flags.add_text("data-train", data.train, "The training images");
  flags.add_text("data-val", data.validation, "The validation images; empty for none");
  flags.add_number("num-examples", data.examples, {.min = 1}, "An epoch's size, for the rate's schedule");
  flags.add_number("benchmark", data.benchmark, kOffOrOn, "1: train on one random batch, and read no file");
  flags.add_list("image-shape", data.image_shape, {.min = 1}, "The network's input: channels,height,width");
  flags.add_list("rgb-mean", data.mean, {}, "Subtracted from red, green and blue");
  flags.add_number("pad-size", data.augment.pad, {.min = 0},
                   "Grey pixels added on each side before cropping");
  flags.add_number("random-crop", data.random_crop, kOffOrOn, "1: crop anywhere; 0: in the centre");
  flags.add_number("random-mirror", data.random_mirror, kOffOrOn, "1: mirror half of the images");
  flags.add_number("max-random-h", data.augment.max_hue, {.min = 0, .max = 180}, "The largest shift of hue");
  flags.add_number("max-random-s", data.augment.max_saturation, {.min = 0, .max = 255}, "...of saturation");
  flags.add_number("max-random-l", data.augment.max_lightness, {.min = 0, .max = 255}, "...of lightness");
  for (const char* name : {"max-random-aspect-ratio", "max-random-rotate-angle", "max-random-shear-ratio"}) {
    flags.add_unsupported(name, {"0"}, "affine augmentation");
  }
  for (const char* name : {"min-random-scale", "max-random-scale"}) {
    flags.add_unsupported(name, {"1"}, "affine augmentation");
  }
}

sl::io::LoaderOptions image_options(const DataOptions& data) {
  const std::vector<int>& shape = data.image_shape;
  if (shape.size() != 3 || (shape[0] != 1 && shape[0] != 3)) {
    throw sl::Error(fmt::format("--image-shape takes channels,height,width with 1 or 3 channels, not '{}'",
                                fmt::join(shape, ",")));
  }
  if (data.mean.size() != 3) {
    throw sl::Error(fmt::format("--rgb-mean takes three numbers, not '{}'", fmt::join(data.mean, ",")));
  }
  sl::io::LoaderOptions images{.image_shape = {shape[0], shape[1], shape[2]},
                               .augment = data.augment,
                               .mean = {data.mean.begin(), data.mean.begin() + shape[0]}};
  images.augment.random_crop = data.random_crop != 0;
  images.augment.random_mirror = data.random_mirror != 0;
  return images;
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  DataOptions data;
  Flags flags("train_cifar10", "Trains an image classifier on RecordIO files, as MXNet 0.11's example does.");
  add_flags(flags, options);
  add_data_flags(flags, data);
  if (!flags.parse(argc, argv)) return 0;

  const sl::io::LoaderOptions images = image_options(data);
  fit(options, [&](const sl::parallel::Communicator& world) {
    Job job{.image_shape = images.image_shape,
            .schedule = step_schedule(options, data.examples / world.processes()),
            .arguments = flags.describe()};
    if (data.benchmark != 0) {
      job.training = benchmark_feed(images.image_shape, options, world);
      return job;
    }
    job.training = training_feed(sl::io::open_record_dataset(data.train), images, options, world);
    if (!data.validation.empty() && options.test_io == 0) {
      job.validation = validation_feed(sl::io::open_record_dataset(data.validation), images, options, world);
    }
    return job;
  });
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "train_cifar10: {}\n", error.what());
  return 1;
}
