#pragma once

#include <sluice/array.h>

#include <cstdint>

namespace sluice::detail {

/// Counts an optimiser's skipped steps. The counts live on the device, and the host reads them periodically.
class SkippedSteps {
 public:
  /// A limit of 0 allows any number of skipped steps in a row.
  SkippedSteps(Device device, int most_in_a_row);

  /// Returns the array that `StepGate` takes as its `skips` operand.
  [[nodiscard]] const Array& counts() const { return counts_; }
  [[nodiscard]] Array total(Where where) const;

  /// Throws soon after too many steps in a row have been skipped. Call it before each step is queued. It
  /// reads counts that are several steps old, so it does not stall the device, and all ranks throw at the
  /// same step.
  void check(Where where);

 private:
  Array counts_;
  int most_in_a_row_;
  std::int64_t steps_ = 0;
  Array snapshot_;
  /// Holds the total number of skipped steps at the time that `check` last threw.
  std::int64_t reported_ = 0;
};

}  // namespace sluice::detail
