#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "io/image/module/decoders.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

std::string_view chunk_of(const WebPDemuxer* container, const char* name) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(container, name, 1, &found) == 0) return {};
  const std::string_view bytes(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

}  // namespace

// The decoder of animations reads still images too.
DecodedImage decode_webp(std::span<const std::uint8_t> file) {
  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> container(WebPDemux(&data), WebPDemuxDelete);
  require(container != nullptr, "cannot decode the WebP: it is damaged, or cut off at byte {}", file.size());
  const std::int64_t height = WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_HEIGHT);
  const std::int64_t width = WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_WIDTH);
  check_image_size(height, width);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  std::uint8_t* rgba = nullptr;
  int time = 0;
  require(decoder != nullptr && WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) != 0,
          "cannot decode the WebP: its pixels are damaged, or need more memory than there is");
  io::Image image = blank_image(height, width, 3);
  for (std::int64_t i = 0; i < height * width; ++i) std::copy_n(rgba + (4 * i), 3, &image.pixels[3 * i]);
  return {std::move(image),
          orientation_from(chunk_of(container.get(), "EXIF"), chunk_of(container.get(), "XMP "))};
}

}  // namespace sluice::detail
