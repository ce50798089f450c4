#include <sluice/sluice.h>

#include <algorithm>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <sstream>

#include "models/models.h"
#include "tests/samples/support.h"
#include "train/classifier.h"
#include "train/optimizers.h"

namespace sluice::training::testing::zoo_test {
namespace {

/// As in zoo_golden.py.
Array noise(const Shape& shape, std::uint32_t salt) {
  std::vector<float> values(shape.size());
  std::uint32_t index = salt * 1000003U;
  for (float *value = values.data(), *end = value + values.size(); value != end; ++value) {
    const std::uint32_t mixed = index++ * 2654435761U;
    *value = (static_cast<float>(((mixed ^ (mixed >> 15U)) * 2246822519U) >> 8U) * 0x1p-23F) - 1;
  }
  return array(values, shape);
}

TEST_CASE("the networks have the sizes and the scores of torchvision's and MXNet's") {
  const Lines golden = read_lines(path_from("SLUICE_ZOO_GOLDEN"));
  REQUIRE(golden.size() == 12);
  std::istringstream line(GENERATE_COPY(from_range(golden)));
  CAPTURE(line.str());
  std::string name;
  int layers = 0;
  int side = 0;
  std::int64_t parameters = 0;
  line >> name >> layers >> side >> parameters;
  nn::Sequential net = models::make(name, {.image_shape = {3, side, side}, .classes = 5, .layers = layers});
  REQUIRE(models::count_parameters(net) == parameters);

  const NoGrad no_grad;
  std::uint32_t number = 0;
  for (nn::Parameter& parameter : net.parameters()) {
    const Shape& shape = parameter.value.shape();
    const Array values = noise(shape, ++number);
    const double fan_in = static_cast<double>(shape.size()) / static_cast<double>(shape[0]);
    parameter.value.assign(shape.rank() > 1 ? values * std::sqrt(6 / fan_in)
                                            : (values * 0.1) + (parameter.name.ends_with("gamma") ? 1 : 0));
  }
  net.eval();
  double worst = 0;
  double largest = 0;
  for (const float score : net(noise({1, 3, side, side}, 0)).to_vector<float>()) {
    double expected = NAN;
    line >> expected;
    REQUIRE(std::isfinite(score - expected));
    worst = std::max(worst, std::abs(score - expected));
    largest = std::max(largest, std::abs(expected));
  }
  CHECK(worst < (default_device().is_gpu() ? 1e-2 : 1e-4) * largest);
}

TEST_CASE("a training step of each network reaches all its weights, and lowers the loss") {
  const std::string name = GENERATE(from_range(models::names()));
  CAPTURE(name);
  seed(0);
  // Batch norm over a few 1x1 maps is too sharp for a step of this size.
  const int side = name == "alexnet" || name == "resnet_v1" || name.starts_with("mobilenet") ? 63 : 28;
  nn::Sequential net = models::make(name, {.image_shape = {3, side, side + 3}, .classes = 3});
  CHECK(net.parameters().back().name == models::head_of(name) + ".bias");
  Task task = classification(name, net, 0);
  task.optimizers = {start_optimizer(net, {.lr = 1e-3, .wd = 0, .clip_norm = 1}, {})};
  std::vector<Array> before;
  for (const nn::Parameter& parameter : net.parameters()) before.push_back(copy(detach(parameter.value)));
  task.training =
      full_batch({noise({4, 3, side, side + 3}, 1), array(std::vector<std::int64_t>{0, 1, 2, 1}, {4})});
  task.before_epoch = [](std::int64_t /*epoch*/) { seed(1); };  // for the same dropout
  const std::vector<double> losses =
      fit(task, {.epochs = 2, .log = LogStyle::quiet}).curve(Record::Kind::train);
  CHECK(losses.at(1) < losses.at(0));
  auto old = before.begin();
  for (const nn::Parameter& parameter : net.parameters()) {
    CAPTURE(parameter.name);
    if (parameter.value.rank() > 1 && parameter.options.trainable)
      CHECK(max(abs(detach(parameter.value) - *old)).item<float>() > 0);
    ++old;
  }
}

}  // namespace
}  // namespace sluice::training::testing::zoo_test
