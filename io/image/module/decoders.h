#pragma once

#include "io/image/codecs.h"

namespace sluice::detail {

DecodedImage decode_gif(std::span<const std::uint8_t> file);
DecodedImage decode_tiff(std::span<const std::uint8_t> file);
DecodedImage decode_webp(std::span<const std::uint8_t> file);

}  // namespace sluice::detail
