#include "tests/support/arrays.h"

#include <sluice/ops/creation.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/support/simulated_gpu.h"

namespace sluice::testing {

Array Generator::array(const Shape& shape) {
  Floats drawn(static_cast<std::size_t>(shape.size()));
  for (float& value : drawn) value = static_cast<float>(uniform(-1, 1));
  return sluice::array(drawn, shape);
}

Array Generator::labels(std::int64_t count, std::int64_t classes) {
  std::vector<std::int64_t> drawn(static_cast<std::size_t>(count));
  for (std::int64_t& label : drawn) label = below(classes);
  return sluice::array(drawn, {count});
}

double relative_error(const Floats& actual, const std::vector<double>& expected) {
  constexpr double kMismatch = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) return kMismatch;
  double difference = 0;
  double largest = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(actual[i]) && std::isfinite(expected[i])) {
      difference = std::max(difference, std::abs(actual[i] - expected[i]));
      largest = std::max(largest, std::abs(expected[i]));
    } else if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i]))) {
      return kMismatch;
    }
  }
  return difference == 0 ? 0 : difference / largest;
}

double relative_error(const Array& actual, const Array& expected) {
  if (actual.shape() != expected.shape()) return std::numeric_limits<double>::infinity();
  const Floats wanted = values(expected);
  return relative_error(values(actual), {wanted.begin(), wanted.end()});
}

std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

std::string here(int lines_above, Where where) {
  const std::string own = Error("", where).what();
  const std::string line = std::to_string(where.line());
  return std::string(own).replace(own.rfind(line), line.size(), std::to_string(where.line() - lines_above));
}

bool on_simulated_gpu() {
  const Device device = default_device();
  return device.is_gpu() && dynamic_cast<SimulatedGpu*>(&detail::gpu_backend(device)) != nullptr;
}

bool on_real_gpu() { return default_device().is_gpu() && !on_simulated_gpu(); }

}  // namespace sluice::testing
