// Declares the flags that override what a saved image classifier says about its images and classes.
#pragma once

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

/// Throws, naming the flag that would mend it, if the metadata does not give the images' shape.
void require_image_shape(const Metadata& metadata);

/// Keeps only the keys that describe the images and the classes, not the network or its training run.
Metadata image_keys_of(Metadata metadata);

/// Parses comma-separated positive integers. An error message starts with `what`.
Shape parse_shape(const std::string& what, const std::string& text);

}  // namespace sluice::tools
