#pragma once

#include "ops/elementwise/elementwise.h"

namespace sluice::detail {

/// Returns 1, whatever the scalar holds. The result depends on the scalar, so it fails if the scalar does.
inline Array one_depending_on(const Array& scalar) {
  return maximum(binary(BinaryFunction::at_least, scalar, scalar), 1);
}

}  // namespace sluice::detail
