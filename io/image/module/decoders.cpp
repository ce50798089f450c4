#include "io/image/module/decoders.h"

extern "C" [[gnu::visibility("default")]] const sluice::detail::ExtraDecoders* sluice_image_decoders() {
  namespace detail = sluice::detail;
  static constexpr detail::ExtraDecoders kDecoders{detail::decode_gif, detail::decode_tiff,
                                                   detail::decode_webp};
  return &kDecoders;
}
