// Runs a network on more samples than it should take in one batch.
#pragma once

#include <sluice/predictor.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "tools/source.h"

namespace sluice::tools {

/// Holds one array for each input, or for each output.
using Arrays = std::vector<Array>;

/// Returns the batch size that the model's file fixes, or 0.
std::int64_t fixed_batch_size(const Network& network);
/// Returns the model's fixed batch size, or else a nonzero `flag`, or else a modest size for such samples.
std::int64_t choose_batch_size(const Network& network, std::int64_t values_in_sample, int flag);

/// Splits the inputs along their first axis, unless that could change the outputs, as when the axis is time.
/// In that case it returns one batch, or throws if `flag` or the model's file asks for a smaller one.
std::vector<Arrays> split_into_batches(const Network& network, const Arrays& inputs, int flag);

/// Wraps a `Predictor` on the default device, and pads a short batch if the model's batch size is fixed.
class Runner {
 public:
  /// The network is quantised to int8 if `calibration` has any batches.
  Runner(const Network& network, DType precision, std::vector<Arrays> calibration);

  /// Queues a run, whose outputs are on the CPU.
  Arrays operator()(const Arrays& batch);

 private:
  const Network& network_;
  DType precision_;
  std::optional<Predictor> predictor_;
};

/// Concatenates the batches of each output.
Arrays join_batches(const std::vector<Arrays>& batches);

}  // namespace sluice::tools
