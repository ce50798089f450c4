#pragma once

#include <sluice/memory.h>

#include <cstdint>
#include <optional>
#include <string>

#include "io/train/run.h"

namespace sluice::training::detail {

/// Holds what the report tells besides the options and the history.
struct RunFacts {
  std::int64_t parameters = 0;
  /// Says where the run takes place, as in "cpu" or "2 ranks".
  std::string place{};
  /// These count the steps so far, and those that the checkpoint had from which the run was resumed.
  std::int64_t steps = 0;
  std::int64_t resumed_at = 0;
  /// An eager step has neither a memory plan nor its picture.
  std::optional<MemoryPlan> memory{};
  std::string memory_svg{};
  bool has_ended = false;
  /// Holds the error that ended the run, if any.
  std::string failure{};
};

/// Renders one self-contained HTML page with no scripts.
std::string render_report(const Run& run, const RunFacts& facts, const History& history);

}  // namespace sluice::training::detail
