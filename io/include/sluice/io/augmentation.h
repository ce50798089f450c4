// These options configure the random augmentation of a loader's images. See docs/data.md.
#pragma once

#include <optional>

namespace sluice::io {

/// A value is drawn uniformly from `min` to `max`.
struct Interval {
  double min = 1;
  double max = 1;
  friend bool operator==(const Interval&, const Interval&) = default;
};

/// Describes one affine warp about the image's centre, with bilinear sampling.
struct Warp {
  /// The image is rotated by at most this many degrees in either direction.
  double max_rotation = 0;
  /// (x, y) becomes (x + m·y, y), where m is at most this far from 0.
  double max_shear = 0;
  /// Scales both the picture and the frame that holds it. The frame stays large enough for the crop.
  Interval scale{};
  /// Sets the ratio of the vertical stretch to the horizontal stretch.
  Interval aspect{};
  friend bool operator==(const Warp&, const Warp&) = default;
};

/// Crops a random rectangle and then resizes it. The defaults are the usual ones for ImageNet. If ten tries
/// do not fit, it takes the largest central part with the proportions of `image_shape`.
struct ResizedCrop {
  /// The crop covers this fraction of the image's area.
  Interval area{.min = 0.08, .max = 1};
  /// Sets the crop's ratio of width to height. For half of the images, the ratio is inverted.
  Interval aspect{.min = 3.0 / 4, .max = 4.0 / 3};
};

/// Each property is multiplied by a factor that is at most this far from 1. They are applied in random order.
struct ColorJitter {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  friend bool operator==(const ColorJitter&, const ColorJitter&) = default;
};

/// The steps are MXNet's, and are applied to each image in the order of these members. Pixels differ a little
/// from MXNet's: scaling is bicubic and antialiased, angles are not rounded to whole degrees, and ties in HLS
/// are rounded to even.
struct Augmentation {
  Warp warp{};
  /// Adds this many pixels of the value `fill` on all four sides. `fill` also fills what a warp uncovers.
  int pad = 0;
  int fill = 127;
  /// Crops at a random place instead of the centre.
  bool random_crop = false;
  /// The crop has the loader's `image_shape`, unless one of these two options is set, in which case it is
  /// resized to that shape. `crop_size` is the side of a square, in whole pixels.
  std::optional<Interval> crop_size{};
  std::optional<ResizedCrop> resized_crop{};
  ColorJitter jitter{};
  /// These bound the shifts of hue (on a scale of 0 to 180), saturation and lightness (0 to 255), like
  /// MXNet's `random_h`, `random_s` and `random_l`. Only the lightness applies to a greyscale batch. The
  /// scales are those of OpenCV's 8-bit HLS. The padding is shifted too, and hue is clamped, not wrapped.
  int max_hue = 0;
  int max_saturation = 0;
  int max_lightness = 0;
  /// Adds AlexNet's lighting noise. The value is the standard deviation along each principal component of
  /// ImageNet's colours, as a fraction of the component's eigenvalue. 0.1 is usual.
  double pca_noise = 0;
  /// Flips half of the images horizontally.
  bool random_mirror = false;
  /// With `random_mirror`, flips each image in every second epoch instead of at random in each epoch.
  bool alternate_mirror = false;
  /// Pads with the image's reflection about its outermost pixels instead of with `fill`.
  bool reflect_padding = false;
};

}  // namespace sluice::io
