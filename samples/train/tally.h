#pragma once

#include <sluice/parallel/communicator.h>

#include <cstdint>
#include <vector>

#include "train/report/history.h"
#include "train/task.h"

namespace sluice::training {

/// Accumulates the loss and the metrics over some batches, to compute their means.
class Tally {
 public:
  explicit Tally(const Task& task) : task_(&task), sums_(kFirstMetric + (2 * task.metrics.size())) {}

  void add_batch(double loss, std::int64_t samples, std::int64_t targets);
  /// Waits for the task's metrics, adds them to the sums, and resets them.
  void take_metrics();
  Tally& operator+=(const Tally& other);
  /// Waits for the other ranks' tallies, and adds them.
  [[nodiscard]] Tally summed_over(const parallel::Communicator& world) const;

  /// These convert the sums to and from a host array, for checkpoints.
  [[nodiscard]] Array to_array() const;
  void assign(const Array& sums) { sums_ = sums.to_vector<double>(); }

  [[nodiscard]] double samples() const { return sums_[kSamples]; }
  /// Returns the mean loss, followed by the metrics.
  [[nodiscard]] std::vector<Reading> readings() const;

 private:
  /// Each metric has a total and a count.
  enum : std::uint8_t { kSamples, kTargets, kLoss, kFirstMetric };

  const Task* task_;
  std::vector<double> sums_;
};

}  // namespace sluice::training
