// A BMP file has two headers, a palette or the masks of its channels, and rows that usually go upwards.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "io/image/codecs.h"
#include "ops/core/checks.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail {
namespace {

using std::int64_t;
using std::uint32_t;

class BmpDecoder {
 public:
  explicit BmpDecoder(std::span<const std::uint8_t> file) : file_(file) {
    const uint32_t header = number(kFirstHeader, 4);
    const bool is_old = header == 12;
    require(is_old || header >= 40, "cannot decode the BMP: its header has {} bytes", header);
    width_ = is_old ? number(18, 2) : int64_t{static_cast<std::int32_t>(number(18, 4))};
    const int64_t height = is_old ? number(20, 2) : int64_t{static_cast<std::int32_t>(number(22, 4))};
    height_ = std::abs(height);
    goes_down_ = height < 0;
    bits_ = number(is_old ? 24 : 28, 2);
    compression_ = is_old ? 0 : number(30, 4);
    const bool has_masks = compression_ == 3 && (bits_ == 16 || bits_ == 32);
    const bool is_plain =
        compression_ == 0 && std::ranges::count(std::array{1U, 2U, 4U, 8U, 16U, 24U, 32U}, bits_) > 0;
    require(is_plain || has_masks || is_run_length(),
            "cannot decode the BMP: it has {} bits a pixel and compression {}", bits_, compression_);
    if (bits_ == 16) masks_ = {0x7C00, 0x3E0, 0x1F};
    if (has_masks) masks_ = {number(54, 4), number(58, 4), number(62, 4)};
    require(std::ranges::count(masks_, 0) == 0, "cannot decode the BMP: a channel has no bits");
    const uint32_t used = is_old ? 0 : number(46, 4);
    const int64_t colors = bits_ > 8 ? 0 : std::min(used == 0 ? UINT32_MAX : used, 1U << bits_);
    for (int64_t i = 0; i < colors; ++i)
      palette_.at(i) = number(kFirstHeader + header + (i * (is_old ? 3 : 4)), 3);
    start_ = number(10, 4);
    // Some writers leave the palette out of the offset.
    if (start_ == kFirstHeader + header) start_ += 4 * colors;
  }

  io::Image decode() {
    constexpr int64_t kLongestRun = 255;
    const int64_t pitch = round_up(width_ * bits_, 32) / 8;
    check_image_size(height_, width_);
    check_file_holds(
        height_, width_,
        start_ + (is_run_length() ? height_ * width_ / kLongestRun / kLongestRun : pitch * height_),
        file_.size());
    // The runs are checked before memory is taken for them.
    if (is_run_length()) decode_runs();
    image_ = blank_image(height_, width_, 3);
    if (is_run_length()) {
      for (int64_t i = 0; i < height_ * width_; ++i) put(i / width_, i % width_, palette_[0]);
      decode_runs();
      return std::move(image_);
    }
    for (int64_t y = 0; y < height_; ++y) {
      const int64_t row = start_ + (y * pitch);
      for (int64_t x = 0; x < width_; ++x)
        put(y, x, bits_ <= 8 ? color_at(row, x) : number(row + (x * bits_ / 8), bits_ / 8));
    }
    return std::move(image_);
  }

 private:
  static constexpr int64_t kFirstHeader = 14;

  [[nodiscard]] bool is_run_length() const {
    return (compression_ == 1 && bits_ == 8) || (compression_ == 2 && bits_ == 4);
  }

  [[nodiscard]] uint32_t number(int64_t offset, int64_t bytes) const {
    require(offset + bytes <= std::ssize(file_), "the BMP is cut off at byte {}", file_.size());
    uint32_t value = 0;
    std::memcpy(&value, &file_[offset], bytes);
    return value;
  }

  /// Looks up a pixel among the indices that are packed from `offset` on.
  [[nodiscard]] uint32_t color_at(int64_t offset, int64_t pixel) const {
    const int64_t bit = pixel * bits_;
    return palette_.at((number(offset + (bit / 8), 1) >> (8 - bits_ - (bit % 8))) & ((1U << bits_) - 1));
  }

  void put(int64_t y, int64_t x, uint32_t color) {
    if (x >= width_ || image_.pixels.empty()) return;
    std::uint8_t* pixel = &image_.pixels[3 * (((goes_down_ ? y : height_ - 1 - y) * width_) + x)];
    for (const uint32_t mask : masks_) {
      const int shift = std::countr_zero(mask);
      const std::uint64_t value = (color & mask) >> shift;
      *pixel++ = static_cast<std::uint8_t>(mask >> shift == 255 ? value : value * 255 / (mask >> shift));
    }
  }

  /// A pair is a count and the indices to repeat. With a count of 0 it ends the row or the image, skips
  /// pixels, or gives the number of plain indices that follow.
  void decode_runs() {
    int64_t x = 0;
    for (int64_t y = 0, at = start_; y < height_ && (x < width_ || y + 1 < height_); at += 2) {
      const int64_t count = number(at, 1);
      const int64_t code = number(at + 1, 1);
      if (count > 0) {
        for (int64_t i = 0; i < count; ++i) put(y, x++, color_at(at + 1, i % (8 / bits_)));
      } else if (code < 2) {
        x = 0;
        y = code == 0 ? y + 1 : height_;
      } else if (code == 2) {
        at += 2;
        x += number(at, 1);
        y += number(at + 1, 1);
      } else {
        for (int64_t i = 0; i < code; ++i) put(y, x++, color_at(at + 2, i));
        at += round_up(code * bits_, 16) / 8;
      }
    }
  }

  std::span<const std::uint8_t> file_;
  int64_t width_;
  int64_t height_;
  bool goes_down_;
  uint32_t bits_;
  uint32_t compression_;
  int64_t start_;
  std::array<uint32_t, 3> masks_{0xFF0000, 0xFF00, 0xFF};
  std::array<uint32_t, 256> palette_{};
  io::Image image_;
};

}  // namespace

DecodedImage decode_bmp(std::span<const std::uint8_t> file) { return {BmpDecoder(file).decode()}; }

}  // namespace sluice::detail
