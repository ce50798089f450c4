// What the image formats, and the code that works on their pixels, share.
#pragma once

#include <sluice/io/image.h>

namespace sluice::detail {

/// Throws unless there are from 1 to `Image::kMaxPixels` pixels.
void check_image_size(std::int64_t height, std::int64_t width);
/// Throws unless the sizes are valid and the pixels agree with them.
void check_image(const io::Image& image);
/// Checks the size, and returns a black image.
io::Image blank_image(std::int64_t height, std::int64_t width, int channels);

io::Image decode_jpeg(std::span<const std::uint8_t> file);
io::Image decode_png(std::span<const std::uint8_t> file);

}  // namespace sluice::detail
