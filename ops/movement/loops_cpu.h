// These conversions between element types are compiled for each instruction set and chosen at run time.
#pragma once

#include <sluice/dtype.h>

#include <cstdint>

namespace sluice::detail {

/// Converts elements [begin, end).
using CastLoop = void (*)(const void* from, void* to, std::int64_t begin, std::int64_t end);

CastLoop cast_loop(DType from, DType to);

}  // namespace sluice::detail
