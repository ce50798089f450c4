#include "io/image/color.h"

#include <algorithm>

namespace sluice::detail {

namespace {

float luma(float red, float green, float blue) { return (0.299F * red) + (0.587F * green) + (0.114F * blue); }

/// Clamps to 0 to 255, and rounds by adding 0.5 and truncating, which vectorises on every CPU.
float to_level(float value) {
  const float half_above = std::clamp(value, 0.0F, 255.0F) + 0.5F;
  return static_cast<float>(static_cast<int>(half_above));
}

}  // namespace

void scale_colors(std::span<float> planes, std::size_t channels, ColorScaling scaling) {
  if (scaling.factor == 1) return;
  const std::size_t count = planes.size() / channels;
  const auto grey = [&](std::size_t i) {
    return channels == 1 ? planes[i] : luma(planes[i], planes[count + i], planes[(2 * count) + i]);
  };
  const auto scale = [&](float& value, float anchor) {
    value = to_level(anchor + (scaling.factor * (value - anchor)));
  };
  if (scaling.kind == ColorScaling::Kind::saturation) {
    for (std::size_t i = 0; i < count; ++i) {
      const float anchor = grey(i);
      for (std::size_t c = 0; c < channels; ++c) scale(planes[(c * count) + i], anchor);
    }
    return;
  }
  double total = 0;
  for (std::size_t i = 0; scaling.kind == ColorScaling::Kind::contrast && i < count; ++i) total += grey(i);
  const auto anchor = static_cast<float>(total / static_cast<double>(count));
  for (float& value : planes) scale(value, anchor);
}

std::array<float, 3> lighting_offsets(const std::array<float, 3>& amounts) {
  const float first = 55.46F * amounts[0];
  const float second = 4.794F * amounts[1];
  const float third = 1.148F * amounts[2];
  return {(-0.5675F * first) + (0.7192F * second) + (0.4009F * third),
          (-0.5808F * first) - (0.0045F * second) - (0.8140F * third),
          (-0.5836F * first) - (0.6948F * second) + (0.4203F * third)};
}

void offset_colors(std::span<float> planes, std::size_t channels, const std::array<float, 3>& offsets) {
  const std::size_t count = planes.size() / channels;
  for (std::size_t c = 0; c < channels; ++c) {
    const float offset = channels == 1 ? luma(offsets[0], offsets[1], offsets[2]) : offsets[c];
    for (float& value : planes.subspan(c * count, count)) value = to_level(value + offset);
  }
}

}  // namespace sluice::detail
