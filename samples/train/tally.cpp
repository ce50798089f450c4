#include "train/tally.h"

#include <sluice/ops/creation.h>

#include <cmath>

namespace sluice::training {

void Tally::add_batch(double loss, std::int64_t samples, std::int64_t targets) {
  sums_[kSamples] += static_cast<double>(samples);
  sums_[kTargets] += static_cast<double>(targets);
  sums_[kLoss] += loss * static_cast<double>(targets);
}

void Tally::take_metrics() {
  std::size_t at = kFirstMetric;
  for (const Metric& metric : task_->metrics) {
    metrics::Metric figure = metric.figure;
    sums_[at++] += figure.total();
    sums_[at++] += figure.count();
    figure.reset();
  }
}

Tally& Tally::operator+=(const Tally& other) {
  for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
  return *this;
}

Tally Tally::summed_over(const parallel::Communicator& world) const {
  if (world.size() == 1) return *this;
  const Array own = array(std::vector<float>(sums_.begin(), sums_.end()), {std::ssize(sums_)}, cpu());
  const std::vector<float> sums = all_reduce(own, world).to_vector<float>();
  Tally total = *this;
  total.sums_.assign(sums.begin(), sums.end());
  return total;
}

Array Tally::to_array() const { return array(sums_, {std::ssize(sums_)}, cpu()); }

std::vector<Reading> Tally::readings() const {
  const double loss = sums_[kLoss] / sums_[kTargets];
  std::vector<Reading> all{{.name = "loss", .value = loss}};
  if (task_->perplexity) all.push_back({.name = "perplexity", .value = std::exp(loss)});
  for (std::size_t at = kFirstMetric; at < sums_.size(); at += 2) {
    all.push_back({.name = task_->metrics[(at - kFirstMetric) / 2].name, .value = sums_[at] / sums_[at + 1]});
  }
  return all;
}

}  // namespace sluice::training
