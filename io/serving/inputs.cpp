#include "io/serving/inputs.h"

#include <fmt/ranges.h>
#include <sluice/ops.h>

#include <algorithm>

#include "io/serving/preprocessing.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

/// A size of -1 in `wanted` stands for any.
bool fits_sizes(const Shape& wanted, const Shape& shape) {
  return std::ranges::equal(wanted, shape,
                            [](std::int64_t size, std::int64_t has) { return size < 0 || size == has; });
}

/// Adds a batch axis to a single sample, and reshapes flat rows to the shape of a sample.
Array with_axes(const Array& value, Shape usual) {
  if (usual.rank() == 0 || usual.rank() == value.rank()) return value;
  usual[0] = 1;
  if (value.rank() == usual.rank() - 1 && fits_sizes(usual, expand_dims(value, 0).shape()))
    return expand_dims(value, 0);
  if (std::ranges::min(usual) < 1 || value.rank() == 0) return value;
  if (value.rank() == 1 && value.size() == usual.size()) return reshape(value, usual);
  if (value.size() != value.shape()[0] * usual.size()) return value;
  // Only axes of size 1 may come or go between two arrays that are not flat, as one might be channels-last.
  const auto long_axes = [](const Shape& shape) {
    std::vector<std::int64_t> sizes(shape.begin() + 1, shape.end());
    std::erase(sizes, 1);
    return sizes;
  };
  const std::vector<std::int64_t> given = long_axes(value.shape());
  const bool is_grey_image = usual.rank() == 2 && given.size() == 2;
  if (given.size() > 1 && given != long_axes(usual) && !is_grey_image) return value;
  usual[0] = value.shape()[0];
  return reshape(value, usual);
}

void require_shape(const Shape& shape, const Shape& given, const io::ModelInput& input, const char* what) {
  Shape wanted = input.shape.value_or(Shape());
  if (wanted.rank() == 0 || !input.enforces_shape) return;
  wanted[0] = -1;  // batching takes care of a fixed batch size
  if (fits_sizes(wanted, shape)) return;
  std::vector<std::string> sizes;
  for (const std::int64_t size : wanted) sizes.push_back(size < 0 ? "?" : std::to_string(size));
  throw Error(fmt::format("{} the shape {}, but the model's input {} takes ({})", what, given, input.name,
                          fmt::join(sizes, ", ")));
}

Array with_dtype(const Array& value, const io::ModelInput& input) {
  Array converted = astype(value, input.dtype);
  const bool widens = is_floating(input.dtype) && size_of(input.dtype) > size_of(value.dtype());
  if (value.dtype() == input.dtype || widens || value.size() == 0) return converted;
  // A float may be rounded, but must not overflow.
  const Array before = astype(value, DType::float64);
  const Array after = astype(converted, DType::float64);
  require(!any(is_floating(input.dtype) ? isfinite(after) != isfinite(before) : after != before).item<bool>(),
          "the model's input {} takes {}, which cannot hold all of these values", input.name,
          to_string(input.dtype));
  return converted;
}

}  // namespace

Array adapted_array(const Array& array, const io::ModelInput& input,
                    const std::optional<Shape>& image_shape) {
  Shape usual = input.shape.value_or(array.shape());
  if (image_shape.has_value()) {
    const Shape& image = *image_shape;
    usual = is_channels_last(input) ? Shape{-1, image[1], image[2], image[0]}
                                    : Shape{-1, image[0], image[1], image[2]};
  }
  const Array value = with_axes(array, usual);
  require_shape(value.shape(), array.shape(), input, "the array has");
  return with_dtype(value, input);
}

Array adapted_images(Array images, const io::ModelInput& input) {
  const Shape given = images.shape();
  const int rank = input.shape.has_value() ? input.shape->rank() : 4;
  if (is_channels_last(input)) images = transpose(images, {0, 2, 3, 1});
  if (rank == 2) images = reshape(images, {given[0], -1});
  if (rank == 3 && given[1] == 1) images = reshape(images, {given[0], given[2], given[3]});
  require_shape(images.shape(), given, input, "the images have");
  return with_dtype(images, input);
}

}  // namespace sluice::detail
