// The GPU kernels of NMS and of pooling over regions, on the simulated grid, against the CPU's.
#include "ops/detection/detection.h"

#include <sluice/sluice.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/cuda/simulate.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/arrays.h"

namespace sluice::testing::detection_test {
namespace {

using Bins = detail::RoiPooling::Bins;

Array corners(Generator& draw, const Shape& shape) {
  const Array low = 10 * draw.array(shape);
  return concatenate({low + 6, low + 14 + (6 * draw.array(shape))}, -1);
}

TEST_CASE("NMS keeps the same boxes on a GPU") {
  detail::cuda::use_simulated_grid();
  Generator draw(1);
  const Array boxes = corners(draw, {3, 300, 2});
  const Array classes = 2 * draw.array({3, 300});
  const Array candidates = draw.array({3, 300}) > -0.8;
  const auto survivors_on = [&](Device device) {
    return values(detail::nms({0.3, false}, to_device(boxes, device), to_device(classes, device),
                              to_device(candidates, device)));
  };
  CHECK(survivors_on(gpu()) == survivors_on(cpu()));
}

TEST_CASE("pooling over regions gives the same bins and gradient on a GPU") {
  detail::cuda::use_simulated_grid();
  const int maps = GENERATE(1, 2);
  const detail::RoiPooling pooling{
      .bins = GENERATE(Bins::sampled, Bins::sampled_half_pixel, Bins::rounded, Bins::rounded_first),
      .takes_maximum = GENERATE(false, true),
      .height = 4,
      .width = 3,
      .scale = 0.5F,
      .maps_down = maps,
      .maps_across = maps};
  Generator draw(2);
  const Array features = draw.array({2, 12, 9, 8});
  const Array regions = concatenate({round(2 * draw.array({20, 1})), corners(draw, {20, 2})}, 1);
  const auto results_on = [&](Device device) {
    const Array x = parameter(to_device(features, device));
    const Array bins = detail::roi_pool(x, to_device(regions, device), pooling);
    return std::pair(bins, grad(sum(square(bins)), {x})[0]);
  };
  const auto [bins, gradient] = results_on(gpu());
  const auto [expected_bins, expected_gradient] = results_on(cpu());
  CHECK(relative_error(bins, expected_bins) < 1e-6);
  CHECK(relative_error(gradient, expected_gradient) < 1e-6);
  // Both a mean and a maximum are homogeneous in the features, which gives Euler's identity.
  CHECK(relative_error(sum(expected_gradient * features), 2 * sum(square(expected_bins))) < 1e-5);
}

}  // namespace
}  // namespace sluice::testing::detection_test
