#include <algorithm>
#include <cmath>

#include "io/image/codecs.h"

namespace sluice::io {

namespace {

/// Evaluates Keys' cubic filter with a = -0.5, which is 0 at distances of 2 or more.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (((1.5 * x) - 2.5) * x * x) + 1;
  return x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
}

/// Holds the weights that one output position gives to the inputs from `first` on.
struct Taps {
  std::size_t first = 0;
  std::vector<float> weights{};
};

std::vector<Taps> axis_taps(int from, int to) {
  const double step = static_cast<double>(from) / to;
  const double stretch = std::max(step, 1.0);  // a wider filter removes the detail that would alias
  std::vector<Taps> axis;
  for (int position = 0; position < to; ++position) {
    const double centre = ((position + 0.5) * step) - 0.5;
    const int first = std::max(0, static_cast<int>(std::ceil(centre - (2 * stretch))));
    const int last = std::min(from - 1, static_cast<int>(centre + (2 * stretch)));
    Taps& taps = axis.emplace_back(Taps{.first = static_cast<std::size_t>(first)});
    float total = 0;
    for (int i = first; i <= last; ++i) {
      total += taps.weights.emplace_back(static_cast<float>(cubic((i - centre) / stretch)));
    }
    for (float& weight : taps.weights) weight /= total;
  }
  return axis;
}

}  // namespace

Image resize(const Image& image, int height, int width) {
  detail::check_image(image);
  Image result = detail::blank_image(height, width, image.channels);
  const auto channels = static_cast<std::size_t>(image.channels);
  const std::vector<Taps> columns = axis_taps(image.width, width);
  std::vector<float> row(static_cast<std::size_t>(image.width) * channels);
  std::uint8_t* out = result.pixels.data();
  for (const Taps& rows : axis_taps(image.height, height)) {
    std::ranges::fill(row, 0.0F);
    const std::uint8_t* in = &image.pixels[rows.first * row.size()];
    for (const float weight : rows.weights) {
      for (float& sum : row) sum += weight * static_cast<float>(*in++);
    }
    for (const Taps& taps : columns) {
      for (std::size_t c = 0; c < channels; ++c) {
        float sum = 0.5F;  // rounds to the nearest
        for (std::size_t i = 0; i < taps.weights.size(); ++i) {
          sum += taps.weights[i] * row[((taps.first + i) * channels) + c];
        }
        *out++ = static_cast<std::uint8_t>(std::clamp(sum, 0.0F, 255.0F));
      }
    }
  }
  return result;
}

}  // namespace sluice::io
