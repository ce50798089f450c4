// Exported networks with the results that they must give. Our importer runs them, and so does ONNX Runtime.
#pragma once

#include <sluice/io/onnx.h>
#include <sluice/sluice.h>

#include <filesystem>
#include <vector>

#include "tests/io/support.h"
#include "tests/support/arrays.h"

namespace sluice::testing {

using Arrays = std::vector<Array>;
using io::testing::Says;
using io::testing::Scratch;

struct Run {
  Arrays inputs;
  Arrays outputs;
};

/// A graph cannot hold a model whose shapes depend on values, but a predictor can.
enum class Modes : std::uint8_t { eager, eager_and_compiled, eager_and_predictor, all };

/// Imports the file, and checks each run to 1e-4 of the largest result, or to SLUICE_ONNX_TOLERANCE.
void check_runs(const std::filesystem::path& model, const std::vector<Run>& runs,
                Modes modes = Modes::eager_and_compiled);

/// Where a test saves a model. That is the folder SLUICE_ONNX_EXCHANGE, if a peer's script has set it.
class Exports {
 public:
  std::filesystem::path operator/(const std::string& name) const;
  /// Checks the runs, or leaves them for the peer as MODEL.0.npz and so on.
  static void check(const std::filesystem::path& model, const std::vector<Run>& runs);

 private:
  Scratch scratch_;
};

}  // namespace sluice::testing
