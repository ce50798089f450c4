#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <string_view>

#include "io/image/module/decoders.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using std::uint16_t;
using std::uint32_t;

class TiffDecoder {
 public:
  explicit TiffDecoder(std::span<const std::uint8_t> file) : file_(file) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * io::Image::kMaxPixels);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), notice_cut, this);
    tiff_.reset(TIFFClientOpenExt(
        "", "r", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffDecoder*>(self)->file_.size(); }, map,
        [](thandle_t, void*, toff_t) {}, options.get()));
    check(tiff_ != nullptr);
  }

  DecodedImage decode() {
    // libtiff would multiply the colours by their alpha, unless it is told that they have been.
    uint16_t extras = 0;
    const uint16_t* meanings = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &meanings);
    const bool is_premultiplied = extras == 1 && *meanings == EXTRASAMPLE_ASSOCALPHA;
    std::vector<uint16_t> associated(extras, EXTRASAMPLE_ASSOCALPHA);
    if (extras > 0) TIFFSetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, extras, associated.data());

    TIFFRGBAImage source{};
    check(TIFFRGBAImageBegin(&source, tiff_.get(), 1, message_.data()) != 0);
    const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> ending(&source, TIFFRGBAImageEnd);
    check_image_size(source.height, source.width);
    uint16_t format = SAMPLEFORMAT_UINT;
    TIFFGetField(tiff_.get(), TIFFTAG_SAMPLEFORMAT, &format);
    require(format != SAMPLEFORMAT_INT && source.photometric != PHOTOMETRIC_CIELAB,
            "cannot decode the TIFF: its samples are signed, or in Lab");
    const int64_t pixels = int64_t{source.height} * source.width;
    source.req_orientation = source.orientation;  // as it is stored
    // It is left untouched, so that a damaged file fails before it takes the memory that its header claims.
    const auto raster = std::make_unique_for_overwrite<uint32_t[]>(pixels);  // NOLINT(*-avoid-c-arrays)
    check(TIFFRGBAImageGet(&source, raster.get(), source.width, source.height) != 0);

    const bool is_grey =
        source.photometric == PHOTOMETRIC_MINISBLACK || source.photometric == PHOTOMETRIC_MINISWHITE;
    io::Image image = blank_image(source.height, source.width, is_grey ? 1 : 3);
    for (auto out = image.pixels.begin(); const uint32_t pixel : std::span(raster.get(), pixels)) {
      const uint32_t alpha = is_premultiplied ? std::max(TIFFGetA(pixel), 1U) : 255;
      for (int channel = 0; channel < image.channels; ++channel) {
        const uint32_t value = (pixel >> (8 * channel)) & 255U;
        *out++ = static_cast<std::uint8_t>(alpha == 255 ? value : std::min(value * 255 / alpha, 255U));
      }
    }
    return {std::move(image), orientation()};
  }

 private:
  [[nodiscard]] int orientation() const {
    if (uint16_t given = 1; TIFFGetField(tiff_.get(), TIFFTAG_ORIENTATION, &given) != 0)
      return std::clamp<int>(given, 1, 8);
    uint32_t size = 0;
    const char* xmp = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_XMLPACKET, &size, &xmp);
    return orientation_from({}, {xmp, size});
  }

  void check(bool succeeded) const {
    require(!is_cut_, "cannot decode the TIFF: it is cut off after {} bytes", file_.size());
    require(succeeded, "cannot decode the TIFF: {}", message_[0] != 0 ? message_.data() : "it is damaged");
  }

  /// Keeps the latest error, and tells libtiff not to print it.
  [[gnu::format(printf, 4, 0)]] static int note(TIFF* tiff, void* self, const char* module,
                                                const char* format, va_list arguments) {
    auto& message = static_cast<TiffDecoder*>(self)->message_;
    static_cast<void>(std::vsnprintf(message.data(), message.size(), format, arguments));
    return notice_cut(tiff, self, module, format, arguments);
  }

  /// libtiff only warns about a tag that lies beyond the end of the file, though that may hold the
  /// orientation.
  static int notice_cut(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                        va_list /*arguments*/) {
    static_cast<TiffDecoder*>(self)->is_cut_ |=
        std::string_view(format).starts_with("IO error during reading");
    return 1;
  }

  static tmsize_t read(thandle_t self, void* to, tmsize_t most) {
    auto& decoder = *static_cast<TiffDecoder*>(self);
    const std::span rest = decoder.file_.subspan(std::min<toff_t>(decoder.position_, decoder.file_.size()));
    const tmsize_t count = std::min(most, std::ssize(rest));
    std::copy_n(rest.begin(), count, static_cast<std::uint8_t*>(to));
    decoder.position_ += count;
    return count;
  }

  /// Unless the file is mapped, libtiff refuses plain tiles whose size is no multiple of 1,024.
  static int map(thandle_t self, void** start, toff_t* size) {
    const std::span file = static_cast<TiffDecoder*>(self)->file_;
    *start = const_cast<std::uint8_t*>(file.data());
    *size = file.size();
    return 1;
  }

  static toff_t seek(thandle_t self, toff_t offset, int whence) {
    auto& decoder = *static_cast<TiffDecoder*>(self);
    if (whence != SEEK_CUR) decoder.position_ = whence == SEEK_END ? decoder.file_.size() : 0;
    return decoder.position_ += offset;
  }

  std::span<const std::uint8_t> file_;
  toff_t position_ = 0;
  bool is_cut_ = false;
  /// libtiff fixes this size.
  std::array<char, 1024> message_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

DecodedImage decode_tiff(std::span<const std::uint8_t> file) { return TiffDecoder(file).decode(); }

}  // namespace sluice::detail
