#include <fmt/format.h>

#include <string_view>

#include "io/image/codecs.h"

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

void check_file_holds(std::int64_t height, std::int64_t width, std::uint64_t least_bytes,
                      std::size_t file_bytes) {
  check_image_size(height, width);
  if (least_bytes <= file_bytes) return;
  throw Error(
      fmt::format("the image is cut off at byte {}: so few bytes cannot hold the {}x{} pixels of its header",
                  file_bytes, width, height));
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

namespace {

/// Returns a hint that names an unsupported format, as files from the web and from phones are often misnamed.
std::string_view other_format(std::string_view start) {
  if (start.starts_with("RIFF")) return "; it is WebP";
  if (start.starts_with("GIF8")) return "; it is a GIF";
  if (start.starts_with("BM")) return "; it is a BMP";
  if (start.starts_with("II*") || start.starts_with("MM")) return "; it is a TIFF";
  if (start.find("ftyp") == 4) return "; it is HEIF or AVIF";
  return start.starts_with('<') ? "; it is a web page" : "";
}

}  // namespace

Image decode_image(std::span<const std::uint8_t> file, const DecodeOptions& options) {
  const std::string_view start =
      std::string_view(reinterpret_cast<const char*>(file.data()), file.size()).substr(0, 8);
  if (file.empty()) throw Error("the image is empty");
  const bool is_jpeg = start.starts_with("\xFF\xD8");
  if (!is_jpeg && !start.starts_with("\x89PNG")) {
    throw Error(fmt::format("the image is neither a JPEG nor a PNG{}", other_format(start)));
  }
  detail::DecodedImage decoded = is_jpeg ? detail::decode_jpeg(file) : detail::decode_png(file);
  return detail::upright(std::move(decoded.stored), options.upright ? decoded.orientation : 1);
}

}  // namespace sluice::io
