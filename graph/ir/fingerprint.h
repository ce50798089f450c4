#pragma once

#include <string>
#include <vector>

#include "graph/ir/program.h"

namespace sluice::detail {

/// Identifies a trace, ignoring its externals' storage. Traces with equal fingerprints can share a plan.
struct Fingerprint {
  /// Encodes the operators, their types, source lines and connections, and the numerics settings.
  std::string structure;
  /// Lists the scalars that could become run-time operands, in step order. See `RunTimeNumbers`.
  std::vector<double> numbers;
};

/// Writes the program's fingerprint into `print`, reusing its memory.
void take_fingerprint(const Program& program, Fingerprint& print);

/// Returns the whole fingerprint as one string. It distinguishes numbers that compare equal, like 0 and −0.
std::string exact_fingerprint(const Program& program);

}  // namespace sluice::detail
