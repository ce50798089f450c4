#include "io/train/tally.h"

#include <sluice/ops/creation.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "io/train/report/json.h"
#include "ops/core/checks.h"

namespace sluice::training {

Metric::Metric(std::string name, const metrics::Metric& running)
    : name_(std::move(name)), running_(running) {}

Metric::Metric(std::string name, const metrics::Perplexity& running)
    : name_(std::move(name)), running_(running), is_exponential_(true) {}

Metric::Metric(std::string name, Formula formula) : name_(std::move(name)), formula_(std::move(formula)) {
  sluice::detail::require(formula_ != nullptr, "the formula of the metric {:?} is empty", name_);
}

namespace detail {

std::string name_in_checkpoint(const std::string& metric) {
  std::string name = valid_utf8(metric);
  std::ranges::replace(name, '/', '\\');
  return name;
}

Tally::Tally(const Task& task) : task_(&task), sums_(kFirstMetric) {
  for (const Metric& metric : task.metrics) {
    if (metric.running_) sums_.resize(sums_.size() + 2);
  }
}

void Tally::check_names(const std::vector<std::string>& names) {
  constexpr auto kTaken = std::to_array<std::string_view>(
      {"", "event", "epoch", "step", "loss", "learning_rate", "seconds", "samples_per_second", "elapsed"});
  for (const std::string& name : names) {
    sluice::detail::require(std::ranges::count(kTaken, name) == 0,
                            "a metric cannot be called {:?}; choose another name", name);
    sluice::detail::require(std::ranges::count(names, name) == 1, "two metrics are called {:?}", name);
  }
}

std::vector<std::string> Tally::metric_names(const Task& task) {
  std::vector<std::string> names;
  for (const Metric& metric : task.metrics) names.push_back(metric.name_);
  return names;
}

void Tally::track_metrics(const Task& task, io::Checkpointer& state) {
  for (const Metric& metric : task.metrics) {
    if (metric.running_) state.track(name_in_checkpoint(metric.name_), *metric.running_);
  }
}

void Tally::reset_metrics(const Task& task) {
  for (const Metric& metric : task.metrics) {
    if (metric.running_) metrics::Metric(*metric.running_).reset();
  }
}

void Tally::add_batch(double loss, std::int64_t samples, double weight) {
  sums_[kSamples] += static_cast<double>(samples);
  sums_[kWeight] += weight;
  if (weight != 0) sums_[kLoss] += loss * weight;
}

void Tally::take_metrics() {
  std::size_t at = kFirstMetric;
  for (const Metric& metric : task_->metrics) {
    if (!metric.running_) continue;
    sums_[at++] += metric.running_->total();
    sums_[at++] += metric.running_->count();
  }
  reset_metrics(*task_);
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
  // A formula sees a metric to which nothing was added as NaN, and is then left out with it.
  Record all{.samples = samples(), .readings = {{.name = "loss", .value = sums_[kLoss] / sums_[kWeight]}}};
  std::vector<Reading> shown = all.readings;
  std::size_t at = kFirstMetric;
  for (const Metric& metric : task_->metrics) {
    Reading reading{.name = metric.name_};
    bool is_empty = false;
    if (metric.running_) {
      const double total = sums_[at++];
      const double count = sums_[at++];
      reading.value = metric.is_exponential_ ? std::exp(total / count) : total / count;
      is_empty = count == 0;
    } else {
      reading.value = metric.formula_(all);
      is_empty = std::isnan(reading.value) && shown.size() < all.readings.size();
    }
    all.readings.push_back(reading);
    if (!is_empty) shown.push_back(reading);
  }
  return shown;
}

}  // namespace detail
}  // namespace sluice::training
