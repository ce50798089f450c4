#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>
#include <new>

#include <optional>
#include <string>
#include "io/image/codecs.h"

namespace sluice::detail {

namespace {

std::optional<ExifLong> exif_orientation(const std::string& segment) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new(), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // it would add entries
  exif_data_load_data(exif.get(), reinterpret_cast<const unsigned char*>(segment.data()),
                      static_cast<unsigned>(segment.size()));
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->data == nullptr) return std::nullopt;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  ExifLong value = 1;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) value = exif_get_long(entry->data, order);
  return value;
}

/// It is an attribute or an element.
ExifLong xmp_orientation(std::string_view xmp) {
  for (const std::string_view before : {"tiff:Orientation=\"", "tiff:Orientation='", "tiff:Orientation>"}) {
    const std::size_t at = xmp.find(before);
    if (at != std::string_view::npos && at + before.size() < xmp.size()) return xmp[at + before.size()] - '0';
  }
  return 1;
}

}  // namespace

int orientation_from(std::string_view exif, std::string_view xmp) {
  std::optional<ExifLong> given;
  if (!exif.empty())
    given = exif_orientation(std::string(exif.starts_with(kExifMark) ? "" : kExifMark).append(exif));
  const ExifLong value = given.value_or(xmp_orientation(xmp));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

io::Image upright(io::Image stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const std::ptrdiff_t pixel = stored.channels;
  const std::ptrdiff_t row = pixel * stored.width;
  const std::ptrdiff_t start = (from_right ? row - pixel : 0) + (from_bottom ? row * (stored.height - 1) : 0);
  std::ptrdiff_t across = from_right ? -pixel : pixel;
  std::ptrdiff_t down = from_bottom ? -row : row;
  if (transposed) std::swap(across, down);
  io::Image image = transposed ? blank_image(stored.width, stored.height, stored.channels)
                               : blank_image(stored.height, stored.width, stored.channels);
  std::uint8_t* out = image.pixels.data();
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      const std::uint8_t* from = stored.pixels.data() + (start + (y * down) + (x * across));
      for (std::ptrdiff_t c = 0; c < pixel; ++c) *out++ = from[c];
    }
  }
  return image;
}

}  // namespace sluice::detail
