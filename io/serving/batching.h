// Runs a model on more samples than it should take in one batch.
#pragma once

#include <sluice/io/serving.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace sluice::detail {

/// Cuts inputs into batches, and runs them in a `Predictor` that it makes for the first. Any number of
/// threads may use it.
class BatchRunner {
 public:
  /// Holds one array for each input, or for each output.
  using Batch = std::vector<Array>;

  /// `fixed_size` is the batch size that the model's file fixes, or 0.
  BatchRunner(Predictor::Function function, std::int64_t fixed_size, const io::PipelineOptions& options,
              Device device);

  /// Makes the predictor an int8 one. Call it before any run.
  void quantize(std::vector<Batch> calibration, const QuantizeOptions& options, Where where);

  /// Returns the model's fixed batch size, or else that of the options, or else a modest one for such
  /// samples.
  [[nodiscard]] std::int64_t batch_size(std::int64_t values_in_sample) const;
  /// Splits the inputs along their first axis, unless that could change the outputs, as when the axis is
  /// time. In that case it returns one batch, or throws if the options or the model ask for another size.
  [[nodiscard]] std::vector<Batch> split(const Batch& inputs) const;
  /// Queues a run of one batch, which is padded if need be. The outputs are on the CPU.
  [[nodiscard]] Batch run(const Batch& batch, Where where) const;
  /// Splits, runs and joins.
  [[nodiscard]] Batch run_all(const Batch& inputs, Where where) const;

  /// Concatenates the batches of each output.
  static Batch join(const std::vector<Batch>& batches);

 private:
  [[nodiscard]] Batch padded(Batch batch) const;
  [[nodiscard]] bool samples_are_independent(const Batch& inputs) const;

  Predictor::Function function_;
  std::int64_t fixed_size_;
  int wanted_size_;
  DType precision_;
  Device device_;
  /// Is set once samples with different results have shown that they are independent.
  mutable std::atomic<bool> known_independent_ = false;
  /// The mutex guards the making of the predictor.
  mutable std::mutex mutex_;
  mutable std::optional<Predictor> predictor_;
};

}  // namespace sluice::detail
