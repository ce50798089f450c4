#include "tools/metadata.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "train/files.h"
#include "train/flags/words.h"

namespace sluice::tools {
namespace {

constexpr int kLongestSide = 65536;

template <typename Number>
std::string listed(const std::vector<Number>& numbers) {
  return fmt::to_string(fmt::join(numbers, ","));
}

/// Reads one class name per line, as in MXNet's synset.txt.
std::string read_labels(const std::string& path) {
  std::vector<std::string> names;
  std::istringstream lines(training::read_text(path));
  for (std::string line; std::getline(lines >> std::ws, line);) {
    names.push_back(line.substr(0, line.find_last_not_of(" \t") + 1));
  }
  if (names.empty()) throw Error(path + ": it has no names; give one on each line");
  return io::image_metadata({}, names).at("classes");
}

}  // namespace

Metadata ImageFlags::over(Metadata metadata) const {
  if (!image_shape.empty()) {
    const std::optional<Shape> before = io::image_shape_of(metadata);
    metadata["image_shape"] = listed(image_shape);
    const Shape now = io::image_shape_of(metadata).value_or(Shape());
    const std::optional<int> side =
        metadata.contains("shorter_side") ? training::number_from<int>(metadata.at("shorter_side")) : 0;
    if (side > 0 && before.has_value()) {
      const std::int64_t scaled = *side * std::max(now[1], now[2]) / std::max((*before)[1], (*before)[2]);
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
  for (const auto& [flag, values] : {std::pair{"--rgb-mean", rgb_mean}, {"--rgb-std", rgb_std}}) {
    if (values.size() == 2 || values.size() > 3)
      throw Error(fmt::format("{} takes one number or three, not {}", flag, listed(values)));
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

void require_image_shape(const Metadata& metadata) {
  if (!metadata.contains("image_shape"))
    throw Error("the model does not say what images it takes; give --image-shape, as in 3,224,224");
}

Metadata image_keys_of(Metadata metadata) {
  Metadata kept;
  for (const char* key : {"image_shape", "shorter_side", "mean", "stddev", "classes"})
    kept.insert(metadata.extract(key));
  return kept;
}

Shape parse_shape(const std::string& what, const std::string& text) {
  Shape shape;
  std::istringstream items(text + ",");
  for (std::string item; std::getline(items >> std::ws, item, ',');) {
    const int size = training::number_from<int>(item).value_or(0);
    if (size < 1 || shape.rank() == Shape::kMaxRank) {
      throw Error(fmt::format("{} must be up to {} whole numbers above 0 with commas between them, not '{}'",
                              what, Shape::kMaxRank, text));
    }
    shape.push_back(size);
  }
  return shape;
}

}  // namespace sluice::tools
