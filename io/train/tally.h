#pragma once

#include <sluice/train.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sluice::training::detail {

/// Adapts a metric's name to a checkpoint, where names are UTF-8 and a slash separates their parts.
std::string name_in_checkpoint(const std::string& metric);

/// Accumulates the loss and the metrics over some batches, to compute their means.
class Tally {
 public:
  explicit Tally(const Task& task);

  /// Throws if a name is empty, repeated, or one that the JSON lines use for something else.
  static void check_names(const std::vector<std::string>& names);
  static std::vector<std::string> metric_names(const Task& task);
  /// Adds the task's running metrics to a checkpointer.
  static void track_metrics(const Task& task, io::Checkpointer& state);
  /// Discards what was added to the task's metrics outside the batches that count.
  static void reset_metrics(const Task& task);

  void add_batch(double loss, std::int64_t samples, double weight);
  /// Waits for the task's metrics, adds them to the sums, and resets them.
  void take_metrics();
  Tally& operator+=(const Tally& other);
  /// Waits for the other ranks' tallies, and adds them.
  [[nodiscard]] Tally summed_over(const parallel::Communicator& world) const;

  /// These convert the sums to and from a host array, for checkpoints.
  [[nodiscard]] Array to_array() const;
  void assign(const Array& sums) { sums_ = sums.to_vector<double>(); }

  [[nodiscard]] double samples() const { return sums_[kSamples]; }
  /// Returns the mean loss, followed by the metrics, except for those to which nothing was added.
  [[nodiscard]] std::vector<Reading> readings() const;

 private:
  /// Each running metric has a total and a count.
  enum : std::uint8_t { kSamples, kWeight, kLoss, kFirstMetric };

  const Task* task_;
  std::vector<double> sums_;
};

}  // namespace sluice::training::detail
