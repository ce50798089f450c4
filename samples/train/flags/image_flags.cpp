#include "train/flags/image_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

namespace sluice::training {
namespace {

void add_geometry_flags(Flags& flags, ImageOptions& options) {
  io::Augmentation& augment = options.augment;
  constexpr Bounds<double> kFactor{.min = 0.01, .max = 100};
  constexpr Bounds<double> kShare{.min = 0, .max = 1};
  constexpr Bounds<int> kSide{.min = -1, .max = 65536};
  flags.add_number("max-random-rotate-angle", augment.warp.max_rotation, {.min = 0, .max = 180},
                   "In degrees");
  flags.add_number("max-random-shear-ratio", augment.warp.max_shear, {.min = 0, .max = 10},
                   "The largest shear");
  flags.add_number("min-random-scale", augment.warp.scale.min, kFactor, "The least scale");
  flags.add_number("max-random-scale", augment.warp.scale.max, kFactor, "The largest");
  flags.add_number("max-random-aspect-ratio", options.max_random_aspect_ratio, {.min = 0, .max = 100},
                   "How far the aspect ratio may be from 1");
  flags.add_number("min-random-aspect-ratio", options.min_random_aspect_ratio, {.min = 0, .max = 100},
                   "If not 0, the least ratio, and the flag above is the largest");
  flags.add_number("pad-size", augment.pad, {.min = 0, .max = 65536},
                   "Pixels added on each side before cropping");
  flags.add_number("fill-value", augment.fill, {.min = 0, .max = 255}, "Their grey");
  flags.add_toggle("reflect-padding", augment.reflect_padding, "1: pad with the image's reflection instead");
  flags.add_toggle("random-crop", augment.random_crop, "1: crop anywhere; 0: in the centre");
  flags.add_number("min-crop-size", options.min_crop_size, kSide,
                   "The least side of a square crop that is scaled");
  flags.add_number("max-crop-size", options.max_crop_size, kSide, "The largest");
  flags.add_toggle("random-resized-crop", options.random_resized_crop,
                   "1: crop a random rectangle and scale it");
  flags.add_number("min-random-area", options.random_area.min, kShare, "Its least share of the image");
  flags.add_number("max-random-area", options.random_area.max, kShare, "The largest");
  flags.add_toggle("random-mirror", augment.random_mirror, "1: mirror half of the images");
  flags.add_toggle("mirror-alternately", augment.alternate_mirror,
                   "1: ...and the other half in the next epoch");
}

void add_color_flags(Flags& flags, io::Augmentation& augment) {
  constexpr Bounds<double> kShare{.min = 0, .max = 1};
  flags.add_number("brightness", augment.jitter.brightness, kShare, "How far its factor may be from 1");
  flags.add_number("contrast", augment.jitter.contrast, kShare, "Likewise");
  flags.add_number("saturation", augment.jitter.saturation, kShare, "Likewise");
  flags.add_number("max-random-h", augment.max_hue, {.min = 0, .max = 180}, "The largest shift of hue");
  flags.add_number("max-random-s", augment.max_saturation, {.min = 0, .max = 255}, "...of saturation");
  flags.add_number("max-random-l", augment.max_lightness, {.min = 0, .max = 255}, "...of lightness");
  flags.add_number("pca-noise", augment.pca_noise, {.min = 0, .max = 10},
                   "AlexNet's lighting noise; 0.1 is usual");
}

/// Checks that the interval is in order. `name` is what follows "--min-" and "--max-" in its flags.
io::Interval ordered(const char* name, io::Interval interval) {
  if (interval.min <= interval.max) return interval;
  throw Error(fmt::format("--min-{0} {1} is above --max-{0} {2}", name, interval.min, interval.max));
}

io::Interval aspect_of(const ImageOptions& options) {
  const double least = options.min_random_aspect_ratio;
  const double most = options.max_random_aspect_ratio;
  if (least != 0) return ordered("random-aspect-ratio", {.min = least, .max = most});
  if (most <= 0.99) return {.min = 1 - most, .max = 1 + most};
  throw Error(fmt::format(
      "--max-random-aspect-ratio {} must be below 1, or come with --min-random-aspect-ratio", most));
}

io::Augmentation augmentation_of(const ImageOptions& options) {
  io::Augmentation augment = options.augment;
  ordered("random-scale", augment.warp.scale);
  if (options.random_resized_crop) {
    augment.resized_crop = {.area = ordered("random-area", options.random_area),
                            .aspect = aspect_of(options)};
  } else {
    augment.warp.aspect = aspect_of(options);
  }
  if (options.min_crop_size == -1 && options.max_crop_size == -1) return augment;
  if (options.random_resized_crop)
    throw Error("--min-crop-size and --max-crop-size need --random-resized-crop 0");
  if (options.min_crop_size < 1 || options.max_crop_size < 1) {
    throw Error("give both --min-crop-size and --max-crop-size, as 1 or more");
  }
  augment.crop_size =
      ordered("crop-size", {.min = 1.0 * options.min_crop_size, .max = 1.0 * options.max_crop_size});
  return augment;
}

/// Returns one of the flag's three values for each channel. A grey image uses the first.
std::vector<float> per_channel(const char* flag, const std::vector<float>& values, int channels) {
  if (values.size() == 3) return {values.begin(), values.begin() + channels};
  throw Error(fmt::format("--{} takes three numbers, not '{}'", flag, fmt::join(values, ",")));
}

}  // namespace

void add_flags(Flags& flags, ImageOptions& options) {
  flags.add_text("data-train", options.data_train,
                 "A .rec file, a folder with a folder for each class, or CIFAR's binary folder or .bin file");
  flags.add_text("data-val", options.data_val, "The same for validation; empty for none");
  flags.add_text("data-train-idx", options.data_train_idx, "The .idx file of the training records");
  flags.add_text("data-val-idx", options.data_val_idx, "...of the validation records");
  flags.add_number("num-examples", options.num_examples, {.min = 0},
                   "An epoch's size, for the rate's schedule; 0 for the data's");
  flags.add_toggle("benchmark", options.benchmark, "1: train on one random batch, and read no file");
  flags.add_switch("skip-bad-images", options.skip_bad_images,
                   "Put another image in the place of one that cannot be used, and name it in a warning");
  flags.add_list("image-shape", options.image_shape, {.min = 1},
                 "The network's input: channels,height,width");
  flags.add_number("resize", options.resize, {.min = 0, .max = 65536},
                   "If not 0, scale the shorter side to this, except for a random resized crop");
  flags.add_list("rgb-mean", options.rgb_mean, {}, "Subtracted from red, green and blue");
  flags.add_list("rgb-std", options.rgb_std, {.min = 1e-6F}, "Then divides them");
  flags.heading("Augmentation");
  add_geometry_flags(flags, options);
  add_color_flags(flags, options.augment);
}

ClassifierData image_pipelines(const ImageOptions& options) {
  const std::vector<int>& shape = options.image_shape;
  if (shape.size() != 3 || (shape[0] != 1 && shape[0] != 3)) {
    throw Error(fmt::format("--image-shape takes channels,height,width with 1 or 3 channels, not '{}'",
                            fmt::join(shape, ",")));
  }
  const io::LoaderOptions plain{.image_shape = {shape[0], shape[1], shape[2]},
                                .shorter_side = options.resize,
                                .mean = per_channel("rgb-mean", options.rgb_mean, shape[0]),
                                .stddev = per_channel("rgb-std", options.rgb_std, shape[0]),
                                .skip_bad_samples = options.skip_bad_images};
  ClassifierData data{
      .training = {.loader = plain}, .validation = {.loader = plain}, .examples = options.num_examples};
  data.training.loader.augment = augmentation_of(options);
  if (options.random_resized_crop) data.training.loader.shorter_side = 0;  // scaling twice would only blur
  return data;
}

void open_image_files(const Run& run, const ImageOptions& options, ClassifierData& data) {
  if (options.benchmark) return;
  data.training.dataset =
      open_images(run.console, options.data_train, options.data_train_idx, Part::training, data.classes);
  if (options.data_val.empty() || run.options.test_io) return;
  data.validation.dataset =
      open_images(run.console, options.data_val, options.data_val_idx, Part::validation, data.classes);
}

void fit_image_files(const Run& run, ClassifierOptions classifier, const ImageOptions& options) {
  ClassifierData data = image_pipelines(options);
  open_image_files(run, options, data);
  if (!data.classes.empty() && !run.flags.given("num-classes"))
    classifier.num_classes = static_cast<int>(data.classes.size());
  fit_classifier(run, classifier, std::move(data));
}

}  // namespace sluice::training
