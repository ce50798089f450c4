// Reads what a saved image classifier says about its images and classes. docs/tools.md lists the keys.
#pragma once

#include <sluice/io/loader.h>

#include <optional>
#include <string>
#include <vector>

#include "tools/tool.h"

namespace sluice::tools {

/// Each member holds the flag of the same name. An empty member keeps the model's own setting.
struct ImageFlags {
  std::vector<int> image_shape{};
  std::optional<int> resize{};
  std::vector<float> rgb_mean{};
  std::vector<float> rgb_std{};
  std::string labels{};

  /// Returns `metadata` overridden by the flags. A new shape keeps the same crop ratio.
  [[nodiscard]] Metadata over(Metadata metadata) const;
};

void add_flags(Flags& flags, ImageFlags& images);

/// These throw if a value is malformed for its key.
std::optional<Shape> image_shape_of(const Metadata& metadata);
/// Returns the shape, the scaling and the normalisation. It also throws if there is no shape.
io::LoaderOptions loader_options_of(const Metadata& metadata);
std::vector<std::string> classes_of(const Metadata& metadata);

/// Keeps only the keys that describe the images and the classes, not the network or its training run.
Metadata image_keys_of(Metadata metadata);

/// Parses comma-separated numbers. An error message starts with `what`.
std::vector<double> parse_numbers(const std::string& what, const std::string& text);
/// Parses comma-separated positive integers.
Shape parse_shape(const std::string& what, const std::string& text);

}  // namespace sluice::tools
