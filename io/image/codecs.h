// Declares the helpers that the image codecs and the pixel operations share.
#pragma once

#include <sluice/io/image.h>

#include <string_view>

namespace sluice::detail {

/// Throws unless there are from 1 to `Image::kMaxPixels` pixels.
void check_image_size(std::int64_t height, std::int64_t width);
/// Throws unless the sizes are valid and the pixels agree with them.
void check_image(const io::Image& image);
/// Checks the size, and returns a black image.
io::Image blank_image(std::int64_t height, std::int64_t width, int channels);

/// Throws if `file_bytes` cannot hold an image that needs `least_bytes`, however well it is compressed.
void check_file_holds(std::int64_t height, std::int64_t width, std::uint64_t least_bytes,
                      std::size_t file_bytes);

/// Returns whether the extension is an image format's. That includes formats that cannot be decoded, so that
/// such an image is reported and not skipped.
bool is_named_as_image(const std::filesystem::path& path);

/// This marker starts the EXIF segment of a JPEG file.
inline constexpr std::string_view kExifMark{"Exif\0\0", 6};
/// Returns the orientation, from 1 (upright) to 8, from an EXIF segment with or without its mark, or else
/// from XMP. Either may be empty. It is 1 if neither has a valid one.
int orientation_from(std::string_view exif, std::string_view xmp);
io::Image upright(io::Image stored, int orientation);

struct DecodedImage {
  io::Image stored;
  int orientation = 1;
};

DecodedImage decode_jpeg(std::span<const std::uint8_t> file);
DecodedImage decode_png(std::span<const std::uint8_t> file);
DecodedImage decode_bmp(std::span<const std::uint8_t> file);

/// A module holds these, so that a program that reads none of them does not load their libraries.
struct ExtraDecoders {
  using Decode = DecodedImage (*)(std::span<const std::uint8_t> file);
  Decode gif;
  Decode tiff;
  Decode webp;
};

}  // namespace sluice::detail
