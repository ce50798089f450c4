#include "tests/ops/science/support.h"

#include <algorithm>
#include <cmath>

#include "ops/science/module.h"

namespace sluice::testing {

Science::Science() {
  if (on_real_gpu()) return;
  const std::string problem = error_of([] { detail::science_module(); });
  if (problem.find("is not beside the library") != std::string::npos) SKIP(problem);
  REQUIRE(problem.empty());
}

void Science::check_derivatives(const OfArrays& function, const Arrays& operands, int orders) {
  const Array weights = draw(function(operands).shape());
  Arrays directions;
  for (const Array& x : operands) directions.push_back(draw(x.shape()));
  // Gives the weighted sum, and then each derivative of it along the directions.
  const auto derivatives = [&](const Arrays& x) {
    Arrays found{sum(function(x) * weights)};
    for (int order = 1; order <= orders; ++order) {
      const Arrays gradients = grad(found.back() + sum(x[0] * 0), x, {.differentiable = true});
      Array along = sum(gradients[0] * directions[0]);
      for (std::size_t i = 1; i < x.size(); ++i) along = along + sum(gradients[i] * directions[i]);
      found.push_back(along);
    }
    return found;
  };
  const auto moved_by = [&](double step) {
    Arrays moved;
    for (std::size_t i = 0; i < operands.size(); ++i)
      moved.push_back(parameter(operands[i] + (directions[i] * step)));
    return moved;
  };
  constexpr double kStep = 1e-6;
  const Arrays at = derivatives(moved_by(0));
  const Arrays after = derivatives(moved_by(kStep));
  const Arrays before = derivatives(moved_by(-kStep));
  const Arrays compiled = compile(derivatives)(moved_by(0));
  for (int order = 0; order <= orders; ++order) {
    CAPTURE(order);
    CHECK(gap(compiled[order], at[order]) < 1e-9);
    if (order > 0) CHECK(gap(at[order], (after[order - 1] - before[order - 1]) / (2 * kStep)) < 1e-6);
  }
}

double gap(const Array& actual, const Array& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const std::vector<double> ours = actual.to_vector<double>();
  const std::vector<double> theirs = expected.to_vector<double>();
  double scale = 1;
  double largest = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (!std::isfinite(ours[i] - theirs[i])) return INFINITY;
    scale = std::max(scale, std::abs(theirs[i]));
    largest = std::max(largest, std::abs(ours[i] - theirs[i]));
  }
  return largest / scale;
}

}  // namespace sluice::testing
