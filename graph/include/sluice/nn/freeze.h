// These functions freeze and unfreeze one parameter. `Module::freeze` does the same by name.
#pragma once

#include <sluice/array.h>

namespace sluice::nn {

/// Makes a parameter a constant, for every handle to it: no gradient is computed for it, and optimisers leave
/// it and its state alone. Call these functions between steps, outside compiled functions, while no other
/// thread uses the parameter, and identically on every rank. They throw if the array is not a parameter. A
/// compiled function keeps a plan for each set of frozen parameters, so switching between two costs nothing.
/// A `Graph` keeps the set that it was built with.
void freeze(const Array& parameter, Where where = Where::current());
/// Lets the parameter be trained again.
void unfreeze(const Array& parameter, Where where = Where::current());
/// Returns whether the parameter is frozen.
[[nodiscard]] bool is_frozen(const Array& parameter);

}  // namespace sluice::nn
