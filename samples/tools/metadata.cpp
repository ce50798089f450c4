#include "tools/metadata.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "train/files.h"
#include "train/report/json.h"

namespace sluice::tools {
namespace {

using Json = nlohmann::json;

constexpr int kLongestSide = 65536;

template <typename Number>
std::string listed(const std::vector<Number>& numbers) {
  return fmt::to_string(fmt::join(numbers, ","));
}

/// Reads one class name per line, as in MXNet's synset.txt.
std::string read_labels(const std::string& path) {
  Json names = Json::array();
  std::istringstream lines(training::read_text(path));
  for (std::string line; std::getline(lines >> std::ws, line);) {
    names.push_back(line.substr(0, line.find_last_not_of(" \t") + 1));
  }
  if (names.empty()) throw Error(path + ": it has no names; give one on each line");
  return training::json_text(names);
}

int shorter_side_of(const Metadata& metadata) {
  const auto found = metadata.find("shorter_side");
  if (found == metadata.end()) return 0;
  const std::vector<double> side = parse_numbers("the model's shorter_side", found->second);
  if (side.size() == 1 && side[0] >= 0 && side[0] <= kLongestSide) return static_cast<int>(side[0]);
  throw Error(fmt::format("the model's shorter_side is '{}', not from 0 to {}", found->second, kLongestSide));
}

/// Returns a key's per-channel values. A grey image uses the first of three.
std::vector<float> per_channel(const Metadata& metadata, const std::string& key, std::int64_t channels,
                               float otherwise) {
  if (!metadata.contains(key)) return {otherwise};
  const std::vector<double> values = parse_numbers("the model's " + key, metadata.at(key));
  if (values.size() != 1 && values.size() != 3) {
    throw Error(fmt::format("the images' {} must be one number or three, not '{}'", key, metadata.at(key)));
  }
  return {values.begin(), values.begin() + std::min<std::ptrdiff_t>(channels, std::ssize(values))};
}

}  // namespace

Metadata ImageFlags::over(Metadata metadata) const {
  if (!image_shape.empty()) {
    const std::optional<Shape> before = image_shape_of(metadata);
    metadata["image_shape"] = listed(image_shape);
    const Shape now = image_shape_of(metadata).value_or(Shape());
    if (const int side = shorter_side_of(metadata); side > 0 && before.has_value()) {
      const std::int64_t scaled = side * std::max(now[1], now[2]) / std::max((*before)[1], (*before)[2]);
      metadata["shorter_side"] = std::to_string(scaled);
    }
  }
  if (resize.has_value()) metadata["shorter_side"] = std::to_string(*resize);
  const auto is_fraction = [](float value) { return value > 0 && value < 1; };
  if (!rgb_mean.empty() && !rgb_std.empty() && std::ranges::all_of(rgb_mean, is_fraction) &&
      std::ranges::all_of(rgb_std, is_fraction)) {
    throw Error(
        "--rgb-mean and --rgb-std are for pixels from 0 to 1, but pixels run to 255; multiply both by 255");
  }
  if (!rgb_mean.empty()) metadata["mean"] = listed(rgb_mean);
  if (!rgb_std.empty()) metadata["stddev"] = listed(rgb_std);
  if (!labels.empty()) metadata["classes"] = read_labels(labels);
  return metadata;
}

void add_flags(Flags& flags, ImageFlags& images) {
  flags.heading("Images, in place of what the model says");
  flags.add_list("image-shape", images.image_shape, {.min = 1, .max = kLongestSide},
                 "The network's input: channels,height,width");
  flags.add_optional("resize", images.resize, {.min = 0, .max = kLongestSide},
                     "Scale the shorter side to this before the centre is cropped; 0 for no scaling");
  flags.add_list("rgb-mean", images.rgb_mean, {}, "Subtracted from red, green and blue, which run to 255");
  flags.add_list("rgb-std", images.rgb_std, {.min = 1e-6F}, "Then divides them");
  flags.add_text("labels", images.labels, "A text file with each class's name on a line");
}

std::optional<Shape> image_shape_of(const Metadata& metadata) {
  const auto found = metadata.find("image_shape");
  if (found == metadata.end()) return std::nullopt;
  const Shape shape = parse_shape("the images' shape", found->second);
  if (shape.rank() == 3 && std::ranges::max(shape) <= kLongestSide) return shape;
  throw Error(fmt::format("the images' shape must be channels,height,width, each up to {}, not '{}'",
                          kLongestSide, found->second));
}

io::LoaderOptions loader_options_of(const Metadata& metadata) {
  const std::optional<Shape> shape = image_shape_of(metadata);
  if (!shape.has_value()) {
    throw Error("the model does not say what images it takes; give --image-shape, as in 3,224,224");
  }
  const std::int64_t channels = (*shape)[0];
  if (channels != 1 && channels != 3) {
    throw Error(fmt::format("images have 1 or 3 channels, first, but the shape is {}", to_string(*shape)));
  }
  const int side = shorter_side_of(metadata);
  if (side != 0 && side < std::min((*shape)[1], (*shape)[2])) {
    throw Error(fmt::format("--resize {} is too small for images of {}", side, to_string(*shape)));
  }
  return {.image_shape = *shape,
          .shorter_side = side,
          .mean = per_channel(metadata, "mean", channels, 0),
          .stddev = per_channel(metadata, "stddev", channels, 1)};
}

std::vector<std::string> classes_of(const Metadata& metadata) {
  const auto found = metadata.find("classes");
  if (found == metadata.end()) return {};
  const Json names = Json::parse(found->second, nullptr, false);
  if (names.is_array() && std::ranges::all_of(names, [](const Json& name) { return name.is_string(); })) {
    return names.get<std::vector<std::string>>();
  }
  throw Error("the model's classes are not a JSON list of names; give --labels");
}

Metadata image_keys_of(Metadata metadata) {
  Metadata kept;
  for (const char* key : {"image_shape", "shorter_side", "mean", "stddev", "classes"})
    kept.insert(metadata.extract(key));
  return kept;
}

std::vector<double> parse_numbers(const std::string& what, const std::string& text) {
  const Json list = Json::parse("[" + text + "]", nullptr, false);
  if (list.is_array() && !list.empty() &&
      std::ranges::all_of(list, [](const Json& item) { return item.is_number(); })) {
    return list.get<std::vector<double>>();
  }
  throw Error(fmt::format("{} must be numbers with commas between them, not '{}'", what, text));
}

Shape parse_shape(const std::string& what, const std::string& text) {
  Shape shape;
  for (const double size : parse_numbers(what, text)) {
    if (size < 1 || size > 0x1p31 || size != std::trunc(size) || shape.rank() == Shape::kMaxRank) {
      throw Error(
          fmt::format("{} must be up to {} whole numbers above 0, not '{}'", what, Shape::kMaxRank, text));
    }
    shape.push_back(static_cast<std::int64_t>(size));
  }
  return shape;
}

}  // namespace sluice::tools
