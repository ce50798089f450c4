#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <memory>

#include "io/image/codecs.h"

// These two need <cstdio> before them, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace sluice::detail {

namespace {

/// Turns libjpeg's failures, which must not return to it, into exceptions.
class Guard : public jpeg_error_mgr {
 public:
  explicit Guard(const char* action) : jpeg_error_mgr{}, action_(action) {
    jpeg_std_error(this);
    error_exit = fail;
    emit_message = warn;
  }

  /// Runs `calls`. A failure longjmps out of it, so it must hold no object that has a destructor.
  template <typename Calls>
  void run(Calls calls) {
    if (setjmp(jump_) != 0) throw Error(fmt::format("cannot {} the JPEG: {}", action_, message_.data()));
    calls();
  }

  /// Aborts the `run` in progress, which then throws with `cause`.
  [[noreturn]] void stop(std::string_view cause) {
    message_.at(cause.copy(message_.data(), message_.size() - 1)) = '\0';
    msg_code = JMSG_NOMESSAGE;
    std::longjmp(jump_, 1);
  }

 private:
  [[noreturn]] static void fail(j_common_ptr codec) {
    auto& guard = static_cast<Guard&>(*codec->err);
    guard.format_message(codec, guard.message_.data());
    std::longjmp(guard.jump_, 1);
  }

  /// Fails on warnings about lost pixels, which libjpeg would make up. Warnings that lose none are ignored.
  static void warn(j_common_ptr codec, int level) {
    constexpr std::array kHarmless{JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM,
                                   JWRN_NOT_SEQUENTIAL};
    if (level < 0 && std::ranges::count(kHarmless, codec->err->msg_code) == 0) fail(codec);
  }

  const char* action_;
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

struct JpegDecoder : jpeg_decompress_struct {
  JpegDecoder() : jpeg_decompress_struct{} {
    err = &guard;
    guard.run([this] { jpeg_create_decompress(this); });
    progress = &monitor;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(this); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  /// Prepares the decoder for another image. It also clears the tables, or a file that lacks its own would
  /// decode with the previous file's. Their memory stays allocated until the decoder is destroyed.
  void reset() {
    jpeg_abort_decompress(this);
    std::ranges::fill(quant_tbl_ptrs, nullptr);
    std::ranges::fill(dc_huff_tbl_ptrs, nullptr);
    std::ranges::fill(ac_huff_tbl_ptrs, nullptr);
  }

  /// Limits the number of scans, since a scan of a few bytes can cost a pass over the whole image.
  static void limit_scans(j_common_ptr codec) {
    if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number <= 500) return;
    static_cast<Guard&>(*codec->err).stop("it has more than the limit of 500 scans");
  }

  Guard guard{"decode"};
  jpeg_progress_mgr monitor{limit_scans, 0, 0, 0, 0};
  /// Reuse is limited, because each table that `reset` leaves behind slows the allocator down.
  int uses_left = 8;
};

/// Writes to a vector that grows as needed.
struct Encoder : jpeg_compress_struct, jpeg_destination_mgr {
  Encoder() : jpeg_compress_struct{}, jpeg_destination_mgr{} {
    err = &guard;
    guard.run([this] { jpeg_create_compress(this); });
    dest = this;
    init_destination = [](j_compress_ptr codec) { grow(codec); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr) {};
  }
  ~Encoder() { jpeg_destroy_compress(this); }
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  static boolean grow(j_compress_ptr codec) {
    auto& self = static_cast<Encoder&>(*codec);
    const std::size_t used = self.file.size();
    self.file.resize((2 * used) + 4096);
    self.next_output_byte = &self.file[used];
    self.free_in_buffer = self.file.size() - used;
    return TRUE;
  }

  Guard guard{"encode"};
  std::vector<std::uint8_t> file;
};

/// Converts CMYK to RGB in place. Adobe's files, which nearly all CMYK files are, store inverted values.
void cmyk_to_rgb(io::Image& image, bool adobe) {
  const unsigned flip = adobe ? 0 : 255;
  std::vector<std::uint8_t>& pixels = image.pixels;
  const std::size_t count = pixels.size() / 4;
  for (std::size_t i = 0; i < count; ++i) {
    const unsigned white = pixels[(4 * i) + 3] ^ flip;
    for (std::size_t c = 0; c < 3; ++c) {
      pixels[(3 * i) + c] = static_cast<std::uint8_t>((((pixels[(4 * i) + c] ^ flip) * white) + 127) / 255);
    }
  }
  pixels.resize(3 * count);
  image.channels = 3;
}

int orientation_of(const JpegDecoder& decoder) {
  std::string_view exif;
  std::string_view xmp;
  for (jpeg_saved_marker_ptr marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view segment(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (exif.empty() && segment.starts_with(kExifMark)) exif = segment;
    if (segment.starts_with("http://ns.adobe.com/xap/")) xmp = segment;
  }
  return orientation_from(exif, xmp);
}

/// Runs `calls`, and adds the decoder's byte offset to the message of a failure.
template <typename Calls>
void run_on(JpegDecoder& decoder, std::span<const std::uint8_t> file, Calls calls) try {
  decoder.guard.run(calls);
} catch (const Error& error) {
  const bool at_end = decoder.src == nullptr || decoder.guard.msg_code == JWRN_JPEG_EOF;
  throw Error(fmt::format("{}, near byte {}", error.what(),
                          file.size() - (at_end ? 0 : decoder.src->bytes_in_buffer)));
}

DecodedImage decode(JpegDecoder& decoder, std::span<const std::uint8_t> file) {
  run_on(decoder, file, [&] {
    jpeg_mem_src(&decoder, file.data(), file.size());
    jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&decoder, TRUE);
  });
  const int orientation = orientation_of(decoder);
  // Huffman codes spend at least a bit on each block, which covers at most 32x32 pixels.
  const std::uint64_t pixels = std::uint64_t{decoder.image_height} * decoder.image_width;
  check_file_holds(decoder.image_height, decoder.image_width,
                   decoder.arith_code != 0 ? 0 : pixels / (32 * 32 * 8), file.size());
  if (decoder.out_color_space == JCS_UNKNOWN) {
    throw Error(fmt::format("the JPEG's {} channels are not grey, RGB or CMYK", decoder.num_components));
  }
  io::Image image = blank_image(decoder.image_height, decoder.image_width, decoder.num_components);
  const std::size_t stride = image.pixels.size() / decoder.image_height;
  std::vector<JSAMPROW> rows(decoder.image_height);
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = &image.pixels[y * stride];
  run_on(decoder, file, [&] {
    jpeg_start_decompress(&decoder);
    while (decoder.output_scanline < decoder.output_height) {
      jpeg_read_scanlines(&decoder, &rows[decoder.output_scanline],
                          decoder.output_height - decoder.output_scanline);
    }
  });
  if (decoder.out_color_space == JCS_CMYK) cmyk_to_rgb(image, decoder.saw_Adobe_marker != 0);
  return {.stored = std::move(image), .orientation = orientation};
}

}  // namespace

DecodedImage decode_jpeg(std::span<const std::uint8_t> file) {
  // A new decoder probes the CPU, which is slow in a virtual machine, so a thread reuses one that worked.
  thread_local std::unique_ptr<JpegDecoder> spare;
  std::unique_ptr<JpegDecoder> decoder = spare ? std::move(spare) : std::make_unique<JpegDecoder>();
  DecodedImage image = decode(*decoder, file);
  decoder->reset();
  if (--decoder->uses_left > 0) spare = std::move(decoder);
  return image;
}

}  // namespace sluice::detail

namespace sluice::io {

std::vector<std::uint8_t> encode_jpeg(const Image& image, const JpegOptions& options) {
  detail::check_image(image);
  const int quality = options.quality;
  if (quality < 1 || quality > 100) {
    throw Error(fmt::format("encode_jpeg: the quality must be from 1 to 100, but is {}", quality));
  }
  detail::Encoder encoder;
  encoder.image_height = static_cast<JDIMENSION>(image.height);
  encoder.image_width = static_cast<JDIMENSION>(image.width);
  encoder.input_components = image.channels;
  encoder.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  const std::size_t stride = image.pixels.size() / encoder.image_height;
  encoder.guard.run([&] {
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, quality, TRUE);
    jpeg_start_compress(&encoder, TRUE);
    while (encoder.next_scanline < encoder.image_height) {
      auto* row = const_cast<JSAMPROW>(&image.pixels[encoder.next_scanline * stride]);  // only read
      jpeg_write_scanlines(&encoder, &row, 1);
    }
    jpeg_finish_compress(&encoder);
  });
  encoder.file.resize(encoder.file.size() - encoder.free_in_buffer);
  return std::move(encoder.file);
}

}  // namespace sluice::io
