// NaN detection names the operator and the line that made a NaN, in the forward or in the backward pass.
#pragma once

#include <optional>

namespace sluice {

/// Turns NaN detection on or off for every thread. It starts on if the environment has SLUICE_DETECT_NANS=1.
///
/// While it is on, each operator, `grad`, optimiser step and compiled call waits for its results, which is
/// slow, and throws an `Error` that names the first NaN's maker and its line:
///
/// - An operator is named if its result has a NaN. If an operand had one already, the error says that it came
///   in with the data or with a parameter. Operators that only copy values, such as `where` and slices, pass
///   a NaN on in silence, and an infinity is no error.
/// - A gradient rule is named, with the line of its forward call, if its NaN reaches a gradient that was
///   asked for. In an optimiser's step through float16, a NaN that comes from an overflow is left to the loss
///   scale.
///
/// A compiled call runs to its end before it throws. A `Graph` is watched if detection was on as its
/// operators were called. A `Predictor`, and operators inside an engine node, are not watched.
void set_detect_nans(bool on);

/// Turns NaN detection on, or off, for this thread while it exists, whatever `set_detect_nans` has chosen.
class DetectNans {
 public:
  /// Pass false around code that makes NaNs on purpose.
  [[nodiscard]] explicit DetectNans(bool on = true);
  ~DetectNans();
  DetectNans(const DetectNans&) = delete;
  DetectNans& operator=(const DetectNans&) = delete;

 private:
  std::optional<bool> before_;
};

}  // namespace sluice
