// These functions freeze and unfreeze one parameter. `Module::freeze` does the same by name.
#pragma once

#include <sluice/array.h>

namespace sluice::nn {

/// Makes a parameter a constant, for every handle to it: no gradient is computed for it, and optimisers leave
/// it and its state alone. Call these functions between steps, outside compiled functions, while no other
/// thread uses the parameter, and identically on every rank. They throw if the array is not a parameter.
void freeze(const Array& parameter, Where where = Where::current());
void unfreeze(const Array& parameter, Where where = Where::current());
[[nodiscard]] bool is_frozen(const Array& parameter);

}  // namespace sluice::nn
