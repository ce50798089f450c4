#pragma once

#include <sluice/sluice.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "tests/io/support.h"

namespace sluice::training::testing {

using io::testing::Says;
using io::testing::Scratch;
using Numbers = std::vector<double>;

/// Holds a regression of 22 rows, which no usual batch size divides, and a model that starts alike every
/// time.
struct Regression {
  explicit Regression(bool is_noisy = false) : net(make_net(is_noisy)) {}

  static nn::Sequential make_net(bool is_noisy) {
    seed(1);
    if (!is_noisy) return nn::Sequential(nn::Linear(3, 5), nn::Tanh(), nn::Linear(5, 1));
    return nn::Sequential(nn::Linear(3, 5), nn::BatchNorm(5), nn::Dropout(0.3), nn::Linear(5, 1));
  }

  Array loss(const Array& inputs, const Array& targets) {
    const Array error = net(inputs) - targets;
    absolute.add(abs(error));
    return mean(square(error));
  }

  Task task() {
    return {.model = net,
            .optimizers = {sgd},
            .training = batches({x, y}, {.batch_size = 8}),
            .validation = batches({x, y}, {.batch_size = 8}),
            .loss = [this](const Batch& batch) { return loss(batch[0], batch[1]); },
            .metrics = {{"mae", absolute}}};
  }

  nn::Sequential net;
  Array x = sin(reshape(astype(arange(66), DType::float32), {22, 3}));
  Array y = matmul(x, ones({3, 1}));
  optim::Sgd sgd{net.parameters(), {.learning_rate = 0.05, .momentum = 0.9}};
  metrics::Mean absolute;
};

/// Returns the parameters, followed by the buffers.
inline Numbers values_of(const nn::Module& model) {
  Numbers all;
  const auto append = [&](const Array& array) {
    for (const double value : array.to_vector<double>()) all.push_back(value);
  };
  for (const nn::Parameter& each : model.parameters()) append(each.value);
  for (const nn::Buffer& each : model.buffers()) append(each.value);
  return all;
}

/// Returns the largest difference, or NaN if there is one or the lengths differ.
inline double distance(const Numbers& first, const Numbers& second) {
  double largest = first.size() == second.size() && !first.empty() ? 0 : NAN;
  for (std::size_t i = 0; i < first.size() && !std::isnan(largest); ++i) {
    const double gap = std::abs(first[i] - second[i]);
    if (!(gap <= largest)) largest = gap;
  }
  return largest;
}

inline std::string text_of(const std::filesystem::path& path) {
  const io::testing::Bytes bytes = io::testing::read_file(path);
  return {bytes.begin(), bytes.end()};
}

}  // namespace sluice::training::testing
