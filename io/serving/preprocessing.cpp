#include "io/serving/preprocessing.h"

#include <fmt/ranges.h>
#include <sluice/ops/creation.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "io/image/augment.h"
#include "io/image/codecs.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

constexpr int kLongestSide = 65536;

/// Parses numbers with commas between them. Python's programs put them in brackets.
std::vector<double> numbers_at(const io::Metadata& metadata, const std::string& key) {
  const std::string& text = metadata.at(key);
  const nlohmann::json list =
      nlohmann::json::parse(text.starts_with('[') ? text : "[" + text + "]", nullptr, false);
  std::vector<double> numbers;
  for (const nlohmann::json& item : list) {
    if (item.is_number()) numbers.push_back(item.get<double>());
  }
  require(list.is_array() && !numbers.empty() && numbers.size() == list.size(),
          "the model's {} must be numbers with commas between them, not {:?}", key, text);
  return numbers;
}

bool is_side(double size) { return size >= 1 && size <= kLongestSide && size == std::trunc(size); }

int shorter_side_of(const io::Metadata& metadata) {
  if (!metadata.contains("shorter_side")) return 0;
  const std::vector<double> side = numbers_at(metadata, "shorter_side");
  require(side.size() == 1 && (side[0] == 0 || is_side(side[0])),
          "the model's shorter_side must be a whole number from 0 to {}, not {:?}", kLongestSide,
          metadata.at("shorter_side"));
  return static_cast<int>(side[0]);
}

/// Returns a key's value for each channel. A grey image uses the first of three.
std::vector<float> per_channel(const io::Metadata& metadata, const std::string& key, std::int64_t channels,
                               float otherwise) {
  if (!metadata.contains(key)) return {otherwise};
  const std::vector<double> numbers = numbers_at(metadata, key);
  require(numbers.size() == 1 || numbers.size() == 3, "the images' {} must be one number or three, not {:?}",
          key, metadata.at(key));
  std::vector<float> values(numbers.begin(),
                            numbers.begin() + std::min<std::ptrdiff_t>(channels, std::ssize(numbers)));
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "the images' {} must be finite, not {:?}", key, metadata.at(key));
  return values;
}

}  // namespace

io::Image scaled_for_crop(io::Image image, const io::LoaderOptions& options, bool fit) {
  check_image(image);
  const auto height = static_cast<double>(options.image_shape[1]);
  const auto width = static_cast<double>(options.image_shape[2]);
  // This is the smallest scale factor at which the image covers the crop.
  const double covering = std::max(height / image.height, width / image.width);
  double factor = 1;
  if (options.shorter_side > 0) {
    factor = std::max(1.0 * options.shorter_side / std::min(image.height, image.width), covering);
  } else if (fit && (covering > 1 || covering * 1.5 < 1)) {
    factor = covering;
  } else {
    require(covering <= 1, "it is {} high and {} wide, but the crop is {} by {}, and scaling is turned off",
            image.height, image.width, height, width);
  }
  if (factor == 1) return image;
  const Extent extent = scaled({.height = image.height, .width = image.width}, factor);
  return io::resize(image, extent.height, extent.width);
}

Array preprocess_image(const io::Image& image, const io::LoaderOptions& options, bool fit, Device device) {
  const io::Image sized = scaled_for_crop(image, options, fit);
  const Shape& shape = options.image_shape;
  std::vector<float> values(shape.size());
  render(sized,
         {.top = static_cast<int>(sized.height - shape[1]) / 2,
          .left = static_cast<int>(sized.width - shape[2]) / 2},
         options, values.data());
  return array(std::span<const float>(values), shape, device);
}

bool is_channels_last(const io::ModelInput& input) {
  const auto is_channels = [](std::int64_t size) { return size == 1 || size == 3; };
  const Shape shape = input.shape.value_or(Shape());
  return shape.rank() == 4 && is_channels(shape[3]) && !is_channels(shape[1]);
}

io::Metadata with_image_shape(io::Metadata metadata, const std::vector<io::ModelInput>& inputs) {
  const Shape shape = inputs.empty() ? Shape() : inputs.front().shape.value_or(Shape());
  if (shape.rank() != 4) return metadata;
  const Shape image = is_channels_last(inputs.front()) ? Shape{shape[3], shape[1], shape[2]}
                                                       : Shape{shape[1], shape[2], shape[3]};
  if (std::ranges::min(image) > 0 && std::ranges::max(image) <= kLongestSide)
    metadata.try_emplace("image_shape", fmt::format("{},{},{}", image[0], image[1], image[2]));
  return metadata;
}

}  // namespace sluice::detail

namespace sluice::io {

Metadata image_metadata(const LoaderOptions& options, const std::vector<std::string>& classes) {
  Metadata metadata;
  if (options.image_shape.rank() > 0) {
    const auto listed = [](const auto& numbers) { return fmt::to_string(fmt::join(numbers, ",")); };
    metadata = {{"image_shape", listed(options.image_shape)},
                {"shorter_side", std::to_string(options.shorter_side)},
                {"mean", listed(options.mean)},
                {"stddev", listed(options.stddev)}};
    loader_options_of(metadata);  // so that nothing is stored that could not be read back
  }
  // A folder's name need not be UTF-8, but JSON must be, so a bad byte becomes U+FFFD.
  if (!classes.empty())
    metadata["classes"] =
        nlohmann::json(classes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return metadata;
}

Metadata metadata_of(const Model& model) {
  return detail::with_image_shape(model.metadata(), model.inputs());
}

std::optional<Shape> image_shape_of(const Metadata& metadata) {
  if (!metadata.contains("image_shape")) return std::nullopt;
  const std::vector<double> sizes = detail::numbers_at(metadata, "image_shape");
  detail::require(sizes.size() == 3 && std::ranges::all_of(sizes, detail::is_side),
                  "the images' shape must be channels,height,width, each from 1 to {}, not {:?}",
                  detail::kLongestSide, metadata.at("image_shape"));
  Shape shape;
  for (const double size : sizes) shape.push_back(static_cast<std::int64_t>(size));
  return shape;
}

LoaderOptions loader_options_of(const Metadata& metadata) {
  const std::optional<Shape> found = image_shape_of(metadata);
  detail::require(found.has_value(),
                  "the model does not say what images it takes; its metadata needs an image_shape, as in "
                  "3,224,224");
  const Shape& shape = *found;
  detail::require(shape[0] == 1 || shape[0] == 3, "images have 1 or 3 channels, first, but the shape is {}",
                  shape);
  LoaderOptions options{.image_shape = shape,
                        .shorter_side = detail::shorter_side_of(metadata),
                        .mean = detail::per_channel(metadata, "mean", shape[0], 0),
                        .stddev = detail::per_channel(metadata, "stddev", shape[0], 1)};
  detail::require(options.shorter_side == 0 || options.shorter_side >= std::min(shape[1], shape[2]),
                  "resizing to a shorter side of {} leaves images too small for a crop of {}",
                  options.shorter_side, shape);
  const float least = std::ranges::min(options.stddev);
  detail::require(least > 0, "the images' stddev must be above 0, not {}", least);
  return options;
}

std::vector<std::string> classes_of(const Metadata& metadata) {
  const auto found = metadata.find("classes");
  if (found == metadata.end()) return {};
  const nlohmann::json list = nlohmann::json::parse(found->second, nullptr, false);
  std::vector<std::string> names;
  for (const nlohmann::json& name : list) {
    if (name.is_string()) names.push_back(name.get<std::string>());
  }
  detail::require(list.is_array() && names.size() == list.size(),
                  "the model's classes must be a JSON list of names, not {:?}", found->second.substr(0, 40));
  return names;
}

Array preprocess(const Image& image, const Metadata& metadata, Device device) {
  return detail::preprocess_image(image, loader_options_of(metadata), true, device);
}

}  // namespace sluice::io
