// In data parallelism, each rank trains a replica of the model on its own part of every batch.
#pragma once

#include <sluice/nn/module.h>
#include <sluice/optim.h>
#include <sluice/parallel/communicator.h>
#include <sluice/parallel/store.h>

#include <cstddef>

namespace sluice::parallel {

struct DistributeOptions {
  StoreType store = StoreType::device;
  Compression compression{};
  /// Overlaps communication with the backward pass. Otherwise nothing is sent until that pass has ended.
  bool overlap = true;
  /// Sets the size of one transfer. With 0, the size is chosen from the size of the model.
  std::size_t bucket_bytes = 0;
  /// Each rank keeps only its share of the summed gradients and of the optimiser's state, as in stage 2 of
  /// ZeRO.
  bool shard = false;
};

/// Makes the optimiser use the mean of the ranks' gradients, in eager and compiled steps. Every rank calls it
/// before its first step. It blocks until the ranks have compared their models, throws if they differ, and
/// broadcasts the parameters, buffers and optimiser state of rank 0.
///
/// In the synchronous stores, a loss or a gradient that is not finite on one rank skips the step on all,
/// and a parameter that no rank's loss uses stays untouched.
///
/// The gradients of `sparse` and of float64 parameters are sent after the backward pass, uncompressed, and
/// work neither with `dist_async` nor with `shard`. Of a `sparse` one only the rows are sent. Each step waits
/// until the ranks have told their numbers of rows, except in a graph that is traced once, where the numbers
/// must be equal.
void distribute(const nn::Module& model, optim::Optimizer& optimizer, const Communicator& world,
                const DistributeOptions& options = {}, Where where = Where::current());

/// Sets each float32 buffer to its mean over the ranks. Batch norm's statistics are each rank's own
/// until then, so call it before evaluating or saving.
void average_buffers(const nn::Module& model, const Communicator& world, Where where = Where::current());

}  // namespace sluice::parallel
