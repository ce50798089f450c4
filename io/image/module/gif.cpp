#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "io/image/module/decoders.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using Bytes = std::span<const std::uint8_t>;

/// Reads only as far as the first frame, which `DGifSlurp` would not.
class GifDecoder {
 public:
  explicit GifDecoder(Bytes file) : size_(file.size()), rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(&rest_, read, &error));
    if (gif_ == nullptr) fail(error);
  }

  io::Image decode() {
    const int transparent = skip_to_frame();
    check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    const int64_t height = std::max(gif_->SHeight, frame.Top + frame.Height);
    const int64_t width = std::max(gif_->SWidth, frame.Left + frame.Width);
    check_image_size(height, width);
    // A code of 12 bits stands for at most 4,096 pixels.
    constexpr int64_t kBestRatio = 2731;
    check_file_holds(frame.Height, frame.Width, int64_t{frame.Height} * frame.Width / kBestRatio, size_);
    std::vector<GifPixelType> indices(height * width, static_cast<GifPixelType>(transparent));
    using Passes = std::vector<std::pair<int, int>>;
    for (const auto& [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int64_t y = first; y < frame.Height; y += step)
        check(DGifGetLine(gif_.get(), &indices[((frame.Top + y) * width) + frame.Left], frame.Width));
    }
    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    io::Image image = blank_image(height, width, 3);
    for (auto pixel = image.pixels.begin(); const GifPixelType index : indices) {
      GifColorType color{index, index, index};
      if (palette != nullptr) color = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
      pixel = std::ranges::copy(std::array{color.Red, color.Green, color.Blue}, pixel).out;
    }
    return image;
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  /// Returns the index that fills what the frame leaves uncovered: its transparent one, or else 0.
  int skip_to_frame() {
    int transparent = 0;
    for (;;) {
      GifRecordType record{};
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == IMAGE_DESC_RECORD_TYPE) return transparent;
      require(record == EXTENSION_RECORD_TYPE, "cannot decode the GIF: it has no frame");
      int code = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(gif_.get(), &code, &block));
      if (GraphicsControlBlock control{}; code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
                                          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        transparent = std::max(control.TransparentColor, 0);
      while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
    }
  }

  static int read(GifFileType* gif, GifByteType* to, int most) {
    Bytes& rest = *static_cast<Bytes*>(gif->UserData);
    const std::size_t count = std::min<std::size_t>(most, rest.size());
    std::copy_n(rest.begin(), count, to);
    rest = rest.subspan(count);
    return static_cast<int>(count);
  }

  void check(int status) const {
    if (status != GIF_OK) fail(gif_->Error);
  }

  [[noreturn]] void fail(int error) const {
    const char* reason = rest_.empty() ? "it is cut off" : GifErrorString(error);
    throw Error(fmt::format("cannot decode the GIF: {}, near byte {}",
                            reason != nullptr ? reason : "it is damaged", size_ - rest_.size()));
  }

  std::size_t size_;
  Bytes rest_;
  std::unique_ptr<GifFileType, Close> gif_;
};

}  // namespace

DecodedImage decode_gif(Bytes file) { return {GifDecoder(file).decode()}; }

}  // namespace sluice::detail
