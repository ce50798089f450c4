#include "graph/passes/inference/fidelity.h"

#include <sluice/ops.h>

#include <fmt/format.h>
#include <algorithm>
#include <cmath>

namespace sluice::detail {
namespace {

/// Returns the squared norms of an output's error and of its reference.
std::pair<double, double> squares_of(const Array& output, const Array& reference) {
  if (!is_floating(reference.dtype())) return {sum(output != reference).item<double>(), reference.size()};
  // Logits may share a large offset, which means nothing and would make their error look small.
  constexpr std::int64_t kFewestClasses = 8;
  const bool has_classes = reference.rank() > 0 && reference.shape()[-1] >= kFewestClasses;
  const Array counts = isfinite(reference);
  const auto squares = [&](const Array& values) {
    const Array x = where(counts, values, 0);
    return sum(square(has_classes ? where(counts, x - mean(x, {.axes = {-1}, .keepdims = true}), 0) : x))
        .item<double>();
  };
  const Array wide = astype(reference, DType::float32);
  return {squares(astype(output, DType::float32) - wide), squares(wide)};
}

}  // namespace

double output_error(const BatchOutputs& outputs, const BatchOutputs& references) {
  double largest = 0;
  for (std::size_t i = 0; i < references[0].size(); ++i) {
    double of_errors = 0;
    double of_references = 0;
    for (std::size_t batch = 0; batch < references.size(); ++batch) {
      const auto [error, reference] = squares_of(outputs[batch][i], references[batch][i]);
      of_errors += error;
      of_references += reference;
    }
    if (std::isnan(of_errors)) return INFINITY;
    const double ratio = of_errors == 0 ? 0 : of_errors / of_references;
    largest = std::max(largest, is_floating(references[0][i].dtype()) ? std::sqrt(ratio) : ratio);
  }
  return largest;
}

void limit_error(Calibration calibration, double max_error,
                 const std::function<double(const Calibration&)>& error_of) {
  double error = error_of(calibration);
  if (error <= max_error) return;
  const std::vector<double> spreads = calibration.spreads();
  // So many of the spreads are known to pass, and so many to fail.
  std::size_t passing = 0;
  for (std::size_t failing = spreads.size(); failing - passing > 1;) {
    const std::size_t middle = (passing + failing) / 2;
    calibration.limit_spread(spreads[middle - 1]);
    error = error_of(calibration);
    (error <= max_error ? passing : failing) = middle;
  }
  if (passing > 0) return;
  fmt::print(stderr,
             "sluice: warning: the predictor stays in float32, since even one layer in int8 changes its "
             "outputs by {:.3g}, "
             "where QuantizeOptions::max_error allows {}\n",
             error, max_error);
}

}  // namespace sluice::detail
