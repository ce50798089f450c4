#include <fmt/format.h>

#include <string_view>

#include "io/codecs.h"

namespace sluice::detail {

void check_image_size(std::int64_t height, std::int64_t width) {
  if (height < 1 || width < 1 || height > io::Image::kMaxPixels / width) {
    throw Error(fmt::format("an image must have from 1 to {} pixels, but this is {} high and {} wide",
                            io::Image::kMaxPixels, height, width));
  }
}

void check_image(const io::Image& image) {
  check_image_size(image.height, image.width);
  if (image.channels != 1 && image.channels != 3) {
    throw Error(fmt::format("an image must have 1 or 3 channels, but this has {}", image.channels));
  }
  if (std::ssize(image.pixels) != std::int64_t{image.height} * image.width * image.channels) {
    throw Error(fmt::format("an image of {}x{}x{} cannot have {} values", image.height, image.width,
                            image.channels, image.pixels.size()));
  }
}

io::Image blank_image(std::int64_t height, std::int64_t width, int channels) {
  check_image_size(height, width);
  return {.height = static_cast<int>(height),
          .width = static_cast<int>(width),
          .channels = channels,
          .pixels = std::vector<std::uint8_t>(static_cast<std::size_t>(height * width * channels))};
}

}  // namespace sluice::detail

namespace sluice::io {

Image decode_image(std::span<const std::uint8_t> file) {
  const std::string_view start(reinterpret_cast<const char*>(file.data()), file.size());
  if (start.starts_with("\xFF\xD8")) return detail::decode_jpeg(file);
  if (start.starts_with("\x89PNG")) return detail::decode_png(file);
  throw Error(file.empty() ? "the image is empty" : "the image is neither a JPEG nor a PNG");
}

}  // namespace sluice::io
