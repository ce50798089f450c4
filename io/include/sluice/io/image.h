// Loads, decodes, encodes and resizes images. A function that takes an image throws unless it has 1 or 3
// channels and the length of `pixels` matches its sizes.
#pragma once

#include <sluice/error.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace sluice::io {

/// Holds an 8-bit image in HWC order: rows run from the top, and each pixel's channels are interleaved.
struct Image {
  /// Larger images are rejected before any memory is allocated for them.
  static constexpr std::int64_t kMaxPixels = std::int64_t{1} << 27U;

  int height = 0;
  int width = 0;
  /// There is 1 channel for greyscale, and there are 3 for RGB.
  int channels = 0;
  std::vector<std::uint8_t> pixels{};
};

struct DecodeOptions {
  /// Rotates and flips the pixels as image viewers do, by the orientation in EXIF, in a TIFF's tags, or else
  /// in XMP. Every data set applies it, as MXNet's `ImageRecordIter` does, though its `image.imdecode` does
  /// not.
  bool upright = true;
};

/// Returns "JPEG", "PNG", "BMP", "GIF", "TIFF" or "WebP", if a file's first 32 bytes show one of those.
std::optional<std::string_view> image_format_of(std::span<const std::uint8_t> file);

/// Decodes the first frame or page of a file in such a format: to one channel if it is grey, else to three.
/// Alpha is dropped, 16-bit values are rounded to 8, and colour profiles are ignored. Throws if the file is
/// cut off or damaged. CMYK and palettes become RGB, and gamma is ignored. JPEG with 12-bit samples is
/// refused, as is TIFF with samples that are signed, in Lab or of over 16 bits. Damage inside a JPEG's pixel
/// data may go unnoticed, as the format has no checksum.
Image decode_image(std::span<const std::uint8_t> file, const DecodeOptions& options = {});

/// Reads a file and decodes it as `decode_image` does, whatever its name. An error starts with the path.
Image load_image(const std::filesystem::path& path, const DecodeOptions& options = {});

struct JpegOptions {
  /// The quality ranges from 1 to 100.
  int quality = 95;
};

/// These return the bytes of the encoded file.
std::vector<std::uint8_t> encode_jpeg(const Image& image, const JpegOptions& options = {});
std::vector<std::uint8_t> encode_png(const Image& image);

/// Resizes with bicubic interpolation, and antialiases when downscaling.
Image resize(const Image& image, int height, int width);

}  // namespace sluice::io
