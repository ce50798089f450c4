#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <new>
#include <string>

#include "io/file.h"
#include "io/image/codecs.h"

namespace sluice::detail {

namespace {

/// Uses libpng's full API, because the simplified API would apply gamma, which other loaders do not.
class PngDecoder {
 public:
  explicit PngDecoder(std::span<const std::uint8_t> file)
      : size_(file.size()),
        rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  DecodedImage decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    run([&] {
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // `blank_image` checks the size
      png_read_info(png_, info_);
    });
    const bool color = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0;
    const std::size_t height = png_get_image_height(png_, info_);
    const std::int64_t width = png_get_image_width(png_, info_);
    check_file_holds(static_cast<std::int64_t>(height), width,
                     height * png_get_rowbytes(png_, info_) / kBestDeflateRatio, size_);
    io::Image image = blank_image(static_cast<std::int64_t>(height), width, color ? 3 : 1);
    const std::size_t stride = image.pixels.size() / height;
    run([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_strip_alpha(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (std::size_t y = 0; y < height; ++y) png_read_row(png_, &image.pixels[y * stride], nullptr);
      }
      png_read_end(png_, info_);
    });
    return {.stored = std::move(image), .orientation = orientation()};
  }

 private:
  [[nodiscard]] int orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    std::string_view xmp;
    for (const png_text& text : std::span(texts, count)) {
      if (std::string_view(text.key) == "XML:com.adobe.xmp" && text.text != nullptr) xmp = text.text;
    }
    return orientation_from({reinterpret_cast<const char*>(exif), size}, xmp);
  }

  /// Runs `calls`. A failure longjmps out of it, so it must hold no object that has a destructor.
  template <typename Calls>
  void run(Calls calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      throw Error(fmt::format("cannot decode the PNG: {}, near byte {}", message_, size_ - rest_.size()));
    }
    calls();
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep out, std::size_t count) {
    std::span<const std::uint8_t>& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is cut off");
    std::copy_n(rest.begin(), count, out);
    rest = rest.subspan(count);
  }

  std::size_t size_;
  std::span<const std::uint8_t> rest_;
  std::string message_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

DecodedImage decode_png(std::span<const std::uint8_t> file) { return PngDecoder(file).decode(); }

}  // namespace sluice::detail

namespace sluice::io {

std::vector<std::uint8_t> encode_png(const Image& image) {
  detail::check_image(image);
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = static_cast<png_uint_32>(image.height);
  png.width = static_cast<png_uint_32>(image.width);
  png.format = image.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::vector<std::uint8_t> file(size);
  if (png_image_write_to_memory(&png, file.data(), &size, 0, image.pixels.data(), 0, nullptr) == 0) {
    throw Error(fmt::format("cannot encode the PNG: {}", png.message));
  }
  file.resize(size);
  return file;
}

}  // namespace sluice::io
