#include "training/accuracy.h"

#include <fmt/format.h>
#include <sluice/autograd.h>
#include <sluice/ops.h>

#include <cmath>

namespace sluice::training {

Score& Score::operator+=(const Score& other) {
  samples += other.samples;
  metrics.resize(other.metrics.size());
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    metrics[i] = {.name = other.metrics[i].name, .hits = metrics[i].hits + other.metrics[i].hits};
  }
  return *this;
}

Score Score::summed_over(const parallel::Communicator& world) const {
  if (world.size() == 1) return *this;
  std::vector<std::int64_t> counts;
  for (const Metric& metric : metrics) counts.push_back(std::llround(metric.hits));
  counts.push_back(samples);
  counts = all_reduce(array(counts, {std::ssize(counts)}, cpu()), world).to_vector<std::int64_t>();
  Score total{.samples = counts.back(), .metrics = metrics};
  for (std::size_t i = 0; i < metrics.size(); ++i) total.metrics[i].hits = static_cast<double>(counts[i]);
  return total;
}

std::vector<std::string> Score::describe() const {
  std::vector<std::string> texts;
  texts.reserve(metrics.size());
  for (const Metric& metric : metrics) {
    texts.push_back(fmt::format("{}={:f}", metric.name, metric.hits / static_cast<double>(samples)));
  }
  return texts;
}

HitCounter::HitCounter(int top_k) : counters_{{.name = "accuracy", .k = 1, .hits = zeros({})}} {
  if (top_k > 0) {
    counters_.push_back({.name = fmt::format("top_k_accuracy_{}", top_k), .k = top_k, .hits = zeros({})});
  }
}

void HitCounter::add(const Array& scores, const Array& labels) {
  for (Counter& counter : counters_) counter.hits += sum(in_top_k(detach(scores), labels, counter.k));
}

std::vector<Score::Metric> HitCounter::take() {
  std::vector<Score::Metric> metrics;
  for (Counter& counter : counters_) {
    metrics.push_back({.name = counter.name, .hits = counter.hits.item<float>()});
    counter.hits.assign(zeros({}));
  }
  return metrics;
}

}  // namespace sluice::training
