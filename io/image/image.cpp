#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "engine/support/module.h"
#include "io/file.h"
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

bool is_named_as_image(const std::filesystem::path& path) {
  constexpr std::array<std::string_view, 19> kExtensions{
      ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".avif", ".bmp", ".gif",  ".heic", ".heif",
      ".jp2", ".jxl",  ".pbm", ".pgm",  ".pnm", ".ppm",  ".tif", ".tiff", ".webp"};
  return std::ranges::count(kExtensions, lower_case_extension(path)) != 0;
}

}  // namespace sluice::detail

namespace sluice::io {

namespace {

/// Returns a hint that names an unsupported format, as files from the web and from phones are often misnamed.
std::string_view other_format(std::string_view start) {
  if (start.find("ftyp") == 4) return "; it is HEIF or AVIF";
  return start.starts_with('<') ? "; it is a web page" : "";
}

std::string_view start_of(std::span<const std::uint8_t> file) {
  return std::string_view(reinterpret_cast<const char*>(file.data()), file.size()).substr(0, 32);
}

const detail::ExtraDecoders& extra_decoders() {
  static const detail::ExtraDecoders& loaded = []() -> const detail::ExtraDecoders& {
    void* entry =
        detail::load_module("libsluice_images.so", "sluice_image_decoders", detail::Symbols::hidden);
    if (entry == nullptr)
      throw Error("GIF, TIFF and WebP need libsluice_images.so, which is not beside the library");
    return *reinterpret_cast<const detail::ExtraDecoders* (*)()>(entry)();
  }();
  return loaded;
}

detail::DecodedImage decoded_as(std::string_view format, std::span<const std::uint8_t> file) {
  if (format == "JPEG") return detail::decode_jpeg(file);
  if (format == "PNG") return detail::decode_png(file);
  if (format == "BMP") return detail::decode_bmp(file);
  if (format == "GIF") return extra_decoders().gif(file);
  return format == "TIFF" ? extra_decoders().tiff(file) : extra_decoders().webp(file);
}

}  // namespace

std::optional<std::string_view> image_format_of(std::span<const std::uint8_t> file) {
  using namespace std::string_view_literals;
  const std::string_view start = start_of(file);
  if (start.starts_with("\xFF\xD8\xFF")) return "JPEG";
  if (start.starts_with("\x89PNG")) return "PNG";
  if (start.starts_with("GIF87a") || start.starts_with("GIF89a")) return "GIF";
  if (start.starts_with("RIFF") && start.find("WEBP", 8) == 8) return "WebP";
  // A table may start with these letters too, but has no zeros where the header's size is.
  if (start.starts_with("BM") && start.find("\0\0\0"sv, 15) == 15 && start[14] != 0) return "BMP";
  for (const std::string_view mark : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(mark)) return "TIFF";
  }
  return std::nullopt;
}

Image decode_image(std::span<const std::uint8_t> file, const DecodeOptions& options) {
  if (file.empty()) throw Error("the image is empty");
  const std::optional<std::string_view> format = image_format_of(file);
  if (!format)
    throw Error(
        fmt::format("the image is no JPEG, PNG, BMP, GIF, TIFF or WebP{}", other_format(start_of(file))));
  detail::DecodedImage decoded = decoded_as(*format, file);
  return detail::upright(std::move(decoded.stored), options.upright ? decoded.orientation : 1);
}

Image load_image(const std::filesystem::path& path, const DecodeOptions& options) {
  const detail::InputFile file(path);
  std::vector<std::uint8_t> bytes(std::min<std::uint64_t>(file.size(), 32));
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  // The rest is read only after an image's mark, as the file may be a large video.
  if (image_format_of(bytes)) {
    bytes.resize(file.size());
    file.read(0, std::as_writable_bytes(std::span(bytes)));
  }
  return detail::with_error_context(path.string(), [&] { return decode_image(bytes, options); });
}

}  // namespace sluice::io
