// Reads which special tokens go around a text.
#pragma once

#include "io/text/models.h"

namespace sluice::detail::text {

struct Frame {
  Ids before;
  Ids after;
};

Frame read_postprocessor(const Json& root);

}  // namespace sluice::detail::text
