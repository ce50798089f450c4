// NaN detection is written with ordinary operators, so it needs no kernel and serves every device and mode. A
// *finding* is an int64 scalar array that says which report applies, if any. Eager code reads it at once. A
// trace keeps the earliest of its findings as one more result, which is read after each run.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/tape.h"

namespace sluice::detail {

/// Returns whether the operators that this thread calls now are to be watched, and can be.
bool can_watch_for_nans();

/// The operators of the detection itself are neither watched, taped nor converted while one of these exists.
class Unwatched {
 public:
  explicit Unwatched(const Where& where) : attribution_(where) {}

 private:
  Attribution attribution_;
  NoImplicitConversions as_given_;
  ScopedTaping untaped_{false};
  NanWatch no_watch_{nullptr};
};

/// Holds boolean scalars that say whether any of some arrays has a NaN, and whether any has an infinity. Both
/// are undefined, which stands for false, if none of the arrays holds a float.
struct NonFinite {
  NonFinite() = default;
  explicit NonFinite(std::span<const Array> arrays) { add(arrays); }
  void add(std::span<const Array> arrays);

  Array nan;
  Array infinity;
};

// In these functions an undefined array is the finding that nothing is wrong.

/// Returns `finding` if the boolean scalar `flag` is true, and else `otherwise`.
Array finding_if(const Array& flag, const Array& finding, const Array& otherwise = {});
/// Returns the finding whose report was added first.
Array earliest_finding(const Array& a, const Array& b);
/// Returns a boolean scalar that says whether something is wrong.
Array is_found(const Array& finding);

/// Collects the reports of one watched call or backward pass, in the active trace if there is one.
class Findings {
 public:
  /// Returns the finding that stands for this error message.
  Array report(std::string text, Device device);
  /// Adds a text that `with_cause` may put before a report, and returns the finding that stands for it.
  Array cause(std::string text, Device device);
  static Array with_cause(const Array& report, const Array& cause);

  /// Makes the finding one that ends the call.
  void raise(const Array& finding);
  /// In eager code, waits for what was raised, and throws if something is wrong.
  void finish() const;

 private:
  NanReports own_;
  NanReports& reports_ = active_recorder() != nullptr ? active_recorder()->nan_reports : own_;
};

/// Waits for the finding, and throws its text if something is wrong.
void throw_if_found(const Array& finding, std::span<const std::string> texts);

}  // namespace sluice::detail
