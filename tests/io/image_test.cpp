#include <zlib.h>

#include <algorithm>
#include <cstdio>

#include "tests/io/support.h"

// After <cstdio>, which it needs.
#include <jpeglib.h>

namespace sluice::io::testing::image_test {
namespace {

Bytes chunk(std::string_view type, const Bytes& data) {
  const Bytes body = bytes(type) + data;
  return big_endian(static_cast<std::uint32_t>(data.size())) + body +
         big_endian(static_cast<std::uint32_t>(crc32(0, body.data(), static_cast<uInt>(body.size()))));
}

struct Png {
  std::uint32_t width = 2;
  std::uint32_t height = 1;
  std::uint8_t depth = 8;
  std::uint8_t color_type = 0;
  std::uint8_t interlace = 0;
  Bytes chunks{};
  /// Each row starts with its filter, 0 for none.
  Bytes rows{};
};

/// Built from the specification, without libpng.
Bytes build(const Png& png) {
  Bytes packed(256);
  uLongf size = packed.size();
  compress(packed.data(), &size, png.rows.data(), png.rows.size());
  const Bytes header =
      big_endian(png.width) + big_endian(png.height) + Bytes{png.depth, png.color_type, 0, 0, png.interlace};
  return bytes("\x89PNG\r\n\x1A\n") + chunk("IHDR", header) + png.chunks + chunk("IDAT", head(packed, size)) +
         chunk("IEND", {});
}

/// A progressive JPEG of 16x16 pixels of one value, made by libjpeg itself.
Bytes flat_jpeg(const Bytes& pixel, J_COLOR_SPACE given, J_COLOR_SPACE stored, bool adobe) {
  jpeg_compress_struct codec{};
  jpeg_error_mgr errors{};
  codec.err = jpeg_std_error(&errors);
  jpeg_create_compress(&codec);
  Bytes file(4096);
  std::uint8_t* data = file.data();
  unsigned long size = file.size();  // NOLINT(google-runtime-int): libjpeg's type
  jpeg_mem_dest(&codec, &data, &size);
  codec.image_width = codec.image_height = 16;
  codec.input_components = static_cast<int>(pixel.size());
  codec.in_color_space = given;
  jpeg_set_defaults(&codec);
  jpeg_set_colorspace(&codec, stored);
  jpeg_set_quality(&codec, 100, TRUE);
  jpeg_simple_progression(&codec);
  codec.write_Adobe_marker = adobe ? TRUE : FALSE;
  jpeg_start_compress(&codec, TRUE);
  Bytes row;
  for (int x = 0; x < 16; ++x) row = row + pixel;
  std::uint8_t* start = row.data();
  for (int y = 0; y < 16; ++y) jpeg_write_scanlines(&codec, &start, 1);
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  return head(file, size);
}

int largest_difference(const Bytes& first, const Bytes& second) {
  REQUIRE(first.size() == second.size());
  int largest = 0;
  for (std::size_t i = 0; i < first.size(); ++i) largest = std::max(largest, std::abs(first[i] - second[i]));
  return largest;
}

template <typename Value>
Image draw(int height, int width, int channels, Value value) {
  Image image{.height = height, .width = width, .channels = channels};
  for (int i = 0; i < height * width * channels; ++i) {
    const int y = i / channels / width;
    image.pixels.push_back(static_cast<std::uint8_t>(value(y, i / channels % width, i % channels)));
  }
  return image;
}

Bytes::iterator find_marker(Bytes& jpeg, std::uint8_t marker) {
  return std::ranges::search(jpeg, Bytes{0xFF, marker}).begin();
}

TEST_CASE("every kind of PNG decodes to 8-bit grey or RGB") {
  const auto pixels = [](const Png& png) { return decode_image(build(png)).pixels; };
  const Bytes palette = chunk("PLTE", {1, 2, 3, 4, 5, 6});
  CHECK(pixels({.rows = {0, 10, 20}}) == Bytes{10, 20});
  CHECK(pixels({.depth = 1, .rows = {0, 0x80}}) == Bytes{255, 0});
  CHECK(pixels({.depth = 16, .rows = {0, 0xFF, 0xFF, 0x10, 0xF0}}) == Bytes{255, 17});
  CHECK(pixels({.chunks = chunk("tRNS", {0, 10}), .rows = {0, 10, 20}}) == Bytes{10, 20});
  CHECK(pixels({.chunks = chunk("gAMA", big_endian(100'000)), .rows = {0, 10, 20}}) == Bytes{10, 20});
  CHECK(pixels({.color_type = 4, .rows = {0, 10, 0, 20, 99}}) == Bytes{10, 20});
  CHECK(pixels({.color_type = 2, .rows = {0, 1, 2, 3, 4, 5, 6}}) == Bytes{1, 2, 3, 4, 5, 6});
  CHECK(pixels({.color_type = 6, .rows = {0, 1, 2, 3, 0, 4, 5, 6, 99}}) == Bytes{1, 2, 3, 4, 5, 6});
  CHECK(pixels({.width = 1, .depth = 16, .color_type = 6, .rows = {0, 1, 1, 2, 2, 3, 3, 0, 0}}) ==
        Bytes{1, 2, 3});
  CHECK(pixels({.depth = 4, .color_type = 3, .chunks = palette, .rows = {0, 0x10}}) ==
        Bytes{4, 5, 6, 1, 2, 3});
  CHECK(pixels({.color_type = 3, .chunks = palette + chunk("tRNS", {0}), .rows = {0, 1, 0}}) ==
        Bytes{4, 5, 6, 1, 2, 3});
  CHECK(pixels({.height = 2, .interlace = 1, .rows = {0, 1, 0, 2, 0, 3, 4}}) == Bytes{1, 2, 3, 4});
}

TEST_CASE("every kind of JPEG decodes to grey or RGB") {
  const auto error = [](const Bytes& file, const Bytes& pixel) {
    const Image flat =
        draw(16, 16, static_cast<int>(pixel.size()), [&](int, int, std::size_t c) { return pixel[c]; });
    return largest_difference(decode_image(file).pixels, flat.pixels);
  };
  CHECK(error(flat_jpeg({90}, JCS_GRAYSCALE, JCS_GRAYSCALE, false), {90}) == 0);
  CHECK(error(flat_jpeg({200, 100, 50}, JCS_RGB, JCS_YCbCr, false), {200, 100, 50}) <= 1);
  CHECK(error(flat_jpeg({200, 100, 50}, JCS_RGB, JCS_RGB, true), {200, 100, 50}) == 0);
  // No cyan, 60% magenta, full yellow and 20% black: as ink, and as Adobe's inverse of it.
  CHECK(error(flat_jpeg({0, 153, 255, 51}, JCS_CMYK, JCS_CMYK, false), {204, 82, 0}) == 0);
  CHECK(error(flat_jpeg({255, 102, 0, 204}, JCS_CMYK, JCS_CMYK, true), {204, 82, 0}) == 0);
  CHECK(error(flat_jpeg({255, 102, 0, 204}, JCS_CMYK, JCS_YCCK, true), {204, 82, 0}) <= 1);
  CHECK_THROWS_WITH(decode_image(flat_jpeg({1, 2}, JCS_UNKNOWN, JCS_UNKNOWN, false)), Says("2 channels"));
}

TEST_CASE("encoded images decode again") {
  const int channels = GENERATE(1, 3);
  const Image rough = noise(101, 67, channels, 1);
  const Image back = decode_image(encode_png(rough));
  CHECK(std::vector{back.height, back.width, back.channels} == std::vector{101, 67, channels});
  CHECK(back.pixels == rough.pixels);
  const Image smooth = draw(37, 50, channels, [](int y, int x, int c) { return y + (2 * x) + (40 * c); });
  CHECK(largest_difference(decode_image(encode_jpeg(smooth)).pixels, smooth.pixels) <= 3);
  const Image grey = noise(101, 167, 1, 2);  // outgrows the encoder's first buffer
  CHECK(largest_difference(decode_image(encode_jpeg(grey, {.quality = 100})).pixels, grey.pixels) <= 2);
  CHECK(encode_jpeg(rough, {.quality = 20}).size() < encode_jpeg(rough, {.quality = 90}).size());

  CHECK_THROWS_WITH(encode_jpeg(rough, {.quality = 0}), Says("quality"));
  CHECK_THROWS_WITH(encode_jpeg(noise(1, 70'000, 1, 1)), Says("cannot encode", "65500"));
  CHECK_THROWS_WITH(encode_png({.height = 2, .width = 2, .channels = 1, .pixels = {1}}), Says("2x2x1"));
}

TEST_CASE("a cut-off image is an error, and a damaged one never a crash") {
  const Image image = noise(9, 11, 3, 2);
  const Bytes file = GENERATE_REF(encode_png(image), encode_jpeg(image));
  for (std::size_t size = 0; size < file.size(); ++size)
    CHECK_THROWS_AS(decode_image(head(file, size)), Error);
  std::mt19937 random = seeded(3);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Bytes damaged = file;
    damaged[random() % file.size()] ^= static_cast<std::uint8_t>(1U << (random() % 8));
    try {
      const Image result = decode_image(damaged);
      CHECK(std::ssize(result.pixels) == std::int64_t{result.height} * result.width * result.channels);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
  CHECK_THROWS_WITH(decode_image(bytes("BMI,age,height,weight")), Says("no JPEG, PNG, BMP"));
}

TEST_CASE("stray bytes between a JPEG's segments lose no pixels, so they pass") {
  Bytes file = encode_jpeg(noise(8, 8, 3, 4));
  const Image clean = decode_image(file);
  file.insert(find_marker(file, 0xDA), 2, 0);
  CHECK(decode_image(file).pixels == clean.pixels);
}

TEST_CASE("a JPEG does not borrow the tables of the one before") {
  Bytes file = encode_jpeg(noise(8, 8, 1, 4));
  CHECK(decode_image(file).height == 8);
  find_marker(file, 0xDB)[1] = 0xFE;  // turns the quantisation table into a comment
  CHECK_THROWS_WITH(decode_image(file), Says("Quantization table"));
}

TEST_CASE("a huge image is refused from its header") {
  CHECK_THROWS_WITH(decode_image(build({.width = 2'000'000'000, .height = 2'000'000'000})),
                    Says("134217728 pixels"));
  Bytes jpeg = encode_jpeg(noise(8, 8, 3, 4));
  std::fill_n(find_marker(jpeg, 0xC0) + 5, 4, 0xF0);
  CHECK_THROWS_WITH(decode_image(jpeg), Says("134217728 pixels", "61680"));
}

TEST_CASE("an image's size is checked against its file") {
  CHECK_THROWS_WITH(decode_image(build({.width = 11'000, .height = 11'000})),
                    Says("cannot hold the 11000x11000"));
  Bytes jpeg = encode_jpeg(noise(8, 8, 3, 4));
  CHECK_THROWS_WITH(decode_image(head(jpeg, 300)), Says("near byte 300"));
  std::fill_n(find_marker(jpeg, 0xC0) + 5, 4, 0x20);
  CHECK_THROWS_WITH(decode_image(jpeg), Says("cannot hold the 8224x8224"));
  const Image flat{.height = 2000, .width = 2000, .channels = 1, .pixels = Bytes(4'000'000)};
  CHECK(decode_image(encode_png(flat)).height == 2000);
  CHECK_THROWS_WITH(decode_image(bytes("RIFF....WEBP")), Says("cannot decode the WebP"));
}

TEST_CASE("a JPEG's scans are limited") {
  const Bytes file = flat_jpeg({90}, JCS_GRAYSCALE, JCS_GRAYSCALE, false);
  const Bytes start = head(file, std::ranges::search(file, Bytes{0xFF, 0xDA}).begin() - file.begin());
  const auto with_scans = [&](int count) {
    Bytes scans;  // each gives the blocks' mean values anew, at full precision
    for (int i = 0; i < count; ++i) scans = scans + Bytes{0xFF, 0xDA, 0, 8, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0};
    return start + scans + Bytes{0xFF, 0xD9};
  };
  CHECK(decode_image(with_scans(500)).height == 16);
  CHECK_THROWS_WITH(decode_image(with_scans(502)), Says("limit of 500 scans"));
}

TEST_CASE("an EXIF orientation is applied, and damaged EXIF data does no harm") {
  const auto [orientation, width, pixels] = GENERATE(table<std::uint8_t, int, Bytes>({
      {1, 3, {1, 2, 3, 4, 5, 6}},
      {2, 3, {3, 2, 1, 6, 5, 4}},
      {3, 3, {6, 5, 4, 3, 2, 1}},
      {4, 3, {4, 5, 6, 1, 2, 3}},
      {5, 2, {1, 4, 2, 5, 3, 6}},
      {6, 2, {4, 1, 5, 2, 6, 3}},
      {7, 2, {6, 3, 5, 2, 4, 1}},
      {8, 2, {3, 6, 2, 5, 1, 4}},
      {9, 3, {1, 2, 3, 4, 5, 6}},
  }));
  const Bytes exif = Bytes{'M', 'M', 0, 42} + big_endian(8) + Bytes{0, 1, 1, 0x12, 0, 3} + big_endian(1) +
                     Bytes{0, orientation, 0, 0} + big_endian(0);
  const auto png = [](const Bytes& data) {
    return build({.width = 3, .height = 2, .chunks = chunk("eXIf", data), .rows = {0, 1, 2, 3, 0, 4, 5, 6}});
  };
  CHECK(decode_image(png(exif)).width == width);
  CHECK(decode_image(png(exif)).pixels == pixels);
  CHECK(decode_image(png(exif), {.upright = false}).pixels == Bytes{1, 2, 3, 4, 5, 6});
  const Bytes plain = encode_jpeg(noise(2, 3, 3, 1));
  const Bytes segment =
      Bytes{0xFF, 0xE1, 0, static_cast<std::uint8_t>(exif.size() + 8)} + bytes("Exif") + Bytes{0, 0};
  CHECK(decode_image(head(plain, 2) + segment + exif + Bytes(plain.begin() + 2, plain.end())).width == width);
  CHECK(decode_image(plain).width == 3);

  std::mt19937 random = seeded(orientation);
  for (int trial = 0; trial < 100; ++trial) {
    Bytes damaged = head(exif, 1 + (random() % exif.size()));
    damaged[random() % damaged.size()] = static_cast<std::uint8_t>(random());
    CHECK(std::ranges::is_permutation(decode_image(png(damaged)).pixels, pixels));
  }
}

TEST_CASE("resizing keeps the picture in place, and does not alias") {
  const Image image = noise(7, 9, 3, 5);
  CHECK(resize(image, 7, 9).pixels == image.pixels);
  CHECK(resize(draw(1, 1, 3, [](int, int, int c) { return 100 * c; }), 1, 2).pixels ==
        Bytes{0, 100, 200, 0, 100, 200});

  // Away from the edges, a ramp is sampled at the centres of the new pixels.
  const auto ramp = [](double y, double x, int c) { return (4 * y) + (2 * x) + (10 * c); };
  const auto [height, width] = GENERATE(table<int, int>({{15, 20}, {60, 80}, {11, 57}}));
  const Image result = resize(draw(30, 40, 3, ramp), height, width);
  double worst = 0;
  for (int y = 4; y < height - 4; ++y) {
    for (int i = 12; i < 3 * (width - 4); ++i) {
      const int x = i / 3;
      const double expected = ramp(((y + 0.5) * 30 / height) - 0.5, ((x + 0.5) * 40 / width) - 0.5, i % 3);
      worst = std::max(worst, std::abs(result.pixels[(y * width * 3) + i] - expected));
    }
  }
  CHECK(worst < 0.6);

  const Image stripes = draw(9, 90, 1, [](int, int x, int) { return x % 2 * 200; });
  CHECK(largest_difference(resize(stripes, 1, 10).pixels, Bytes(10, 100)) <= 4);
  CHECK_THROWS_WITH(resize(image, 0, 5), Says("0 high"));
}

}  // namespace
}  // namespace sluice::io::testing::image_test
